//! The HIP textures that read some memory. Each keeps that memory allocated, and in CUDA a texture does not.

use std::sync::{Arc, Weak};

use hip_backend::hip;
use parking_lot::Mutex;

use crate::queue::Deferred;

/// Those of one texture or surface of the program's.
pub type Textures = Mutex<Vec<Deferred<hip::Texture>>>;

/// Dropping it destroys them.
#[derive(Default)]
pub struct Readers(Mutex<Vec<Weak<Textures>>>);

impl Readers {
    pub fn add(&self, textures: &Arc<Textures>) {
        let mut readers = self.0.lock();
        if readers.len() == readers.capacity() {
            readers.retain(|reader| reader.strong_count() > 0);
            let count = readers.len();
            readers.reserve(count);
        }
        readers.push(Arc::downgrade(textures));
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.0.get_mut().iter().filter_map(Weak::upgrade).for_each(|textures| textures.lock().clear());
    }
}
