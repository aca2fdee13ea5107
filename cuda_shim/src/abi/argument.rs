//! Turns the machine words of a C call into the types that API functions take.
//!
//! All trust in the caller's pointers starts in [`Argument::from_word`]. The types here can be made only from a
//! caller's own words or structures, and what they lend cannot outlive them. Those for input cannot write. A method that
//! takes a count or a type from another argument is unsafe, since only the call knows that they belong together.

use std::ffi::CStr;
use std::path::PathBuf;
use std::ptr::NonNull;

use super::Code;
use crate::abi::error::{Result, require};

pub trait Argument: Sized {
    /// The rest of the word is garbage.
    const BITS: u32 = usize::BITS;

    /// # Safety
    /// A pointer must be null, or valid as CUDA's manual describes this argument until the call returns.
    unsafe fn from_word(word: usize) -> Result<Self>;
}

macro_rules! integer_arguments {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            const BITS: u32 = <$type>::BITS;

            unsafe fn from_word(word: usize) -> Result<Self> {
                Ok(word as Self)
            }
        }
    )*};
}
integer_arguments!(u8, u16, u32, i32, u64, usize);

impl Argument for f32 {
    const BITS: u32 = u32::BITS;

    unsafe fn from_word(bits: usize) -> Result<Self> {
        Ok(Self::from_bits(bits as u32))
    }
}

/// A pointer or handle that may be null.
impl<T: Argument> Argument for Option<T> {
    unsafe fn from_word(word: usize) -> Result<Self> {
        // SAFETY: the same contract.
        (word != 0).then(|| unsafe { T::from_word(word) }).transpose()
    }
}

fn non_null<T>(word: usize) -> Result<NonNull<T>> {
    NonNull::new(word as *mut T).ok_or_else(|| Code::INVALID_VALUE.into())
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(NonNull<T>);

impl<T> Argument for Out<T> {
    unsafe fn from_word(word: usize) -> Result<Self> {
        non_null(word).map(Self)
    }
}

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T: Copy> Out<T> {
    /// Returns a `Result` so that it can end an API function.
    pub fn set(self, value: T) -> Result {
        // SAFETY: see the module's comment.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub fn set_if_wanted(out: Option<Self>, value: T) -> Result {
        out.map_or(Ok(()), |out| out.set(value))
    }

    /// For an argument that is read as well as written.
    pub fn get(self) -> T {
        // SAFETY: see the module's comment.
        unsafe { self.0.read_unaligned() }
    }
}

/// A type of which any bits are a value.
pub trait Number: Copy {}
impl Number for u8 {}
impl Number for u32 {}
impl Number for i32 {}
impl Number for u64 {}

impl Out<()> {
    /// For a `void *` whose type another argument decides.
    ///
    /// # Safety
    /// It must point to a `T`.
    pub unsafe fn of<T: Number>(self) -> Out<T> {
        Out(self.0.cast())
    }
}

/// A copy of what the caller pointed to.
pub struct In<T>(pub T);

impl<T: Copy> Argument for In<T> {
    unsafe fn from_word(word: usize) -> Result<Self> {
        // SAFETY: the caller vouches for the pointer.
        non_null(word).map(|pointer| Self(unsafe { pointer.read_unaligned() }))
    }
}

/// Items to read, whose count is given elsewhere. It may be null when that is 0.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Array<T>(*const T);

impl<T> Argument for Array<T> {
    unsafe fn from_word(word: usize) -> Result<Self> {
        Ok(Self(word as *const T))
    }
}

impl<T: Copy> Array<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// For a structure that points the caller to memory of ours.
    ///
    /// # Safety
    /// The result must only be handed to the caller, and never read here.
    pub unsafe fn lending(items: *const T) -> Self {
        Self(items)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// # Safety
    /// Unless it is null, there must be `count` items.
    pub unsafe fn slice(&self, count: usize) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        require(!self.is_null() && self.0.is_aligned() && count <= isize::MAX as usize / size_of::<T>())?;
        // SAFETY: the caller vouches for the count.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

/// Room for items, whose count is given elsewhere. It may be null when that is 0.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct OutArray<T>(*mut T);

impl<T> Argument for OutArray<T> {
    unsafe fn from_word(word: usize) -> Result<Self> {
        Ok(Self(word as *mut T))
    }
}

impl<T: Copy> OutArray<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// # Safety
    /// Unless it is null, there must be room for that item.
    pub unsafe fn item(self, index: usize) -> Result<Out<T>> {
        require(!self.is_null())?;
        non_null(self.0.wrapping_add(index) as usize).map(Out)
    }

    /// # Safety
    /// Unless it is null, there must be room for all of them.
    pub unsafe fn fill_from(self, items: impl IntoIterator<Item = T>) -> Result {
        // SAFETY: the same contract.
        items.into_iter().enumerate().try_for_each(|(index, item)| unsafe { self.item(index) }?.set(item))
    }
}

impl OutArray<u8> {
    /// Writes as much of `text` as fits before a NUL, and returns how much that is.
    ///
    /// # Safety
    /// Unless it is null, there must be room for `capacity` bytes.
    pub unsafe fn set_text(self, capacity: usize, text: &str) -> Result<usize> {
        let length = text.len().min(capacity.checked_sub(1).ok_or(Code::INVALID_VALUE)?);
        // SAFETY: the same contract.
        unsafe { self.fill_from(text.bytes().take(length).chain([0])) }.map(|()| length)
    }
}

pub struct Text(NonNull<CStr>);

impl Argument for Text {
    unsafe fn from_word(word: usize) -> Result<Self> {
        // SAFETY: the caller vouches for the string.
        non_null(word).map(|start| Self(unsafe { CStr::from_ptr(start.as_ptr()) }.into()))
    }
}

impl Text {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: see the module's comment.
        unsafe { self.0.as_ref() }.to_bytes()
    }

    pub fn lossy(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.bytes())
    }

    pub fn path(&self) -> PathBuf {
        crate::platform::path_from(self.bytes())
    }
}

macro_rules! callback_arguments {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            unsafe fn from_word(word: usize) -> Result<Self> {
                // SAFETY: the caller vouches for the function.
                non_null::<()>(word).map(|function| unsafe { std::mem::transmute::<NonNull<()>, Self>(function) })
            }
        }
    )*};
}
callback_arguments!(super::HostFunction, super::StreamCallback, super::SharedBytesForBlock, super::StorageDestructor);

/// Small enough to be passed in one register.
impl Argument for super::Location {
    unsafe fn from_word(word: usize) -> Result<Self> {
        Ok(Self { kind: word as u32, id: (word >> 32) as i32 })
    }
}
