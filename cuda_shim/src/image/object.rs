//! Texture and surface objects. A handle is the address of a record in the device's memory.

use std::sync::Arc;

use hip_backend::hip;
use jit::abi::Image;

use super::binding::Binding;
use super::resource::{Resource, Texels};
use crate::abi::constants::array_flag::CUBEMAP;
use crate::abi::constants::texture_flag::{NORMALIZED_COORDINATES, SEAMLESS_CUBEMAP};
use crate::abi::constants::{filter_mode, resource_type};
use crate::abi::{Code, In, Out, ResourceDescriptor, TextureDescriptor, ViewDescriptor};
use crate::context::{self, Context, waiting};
use crate::error::{Result, require};
use crate::handles::{Handle, Table};
use crate::memory::allocate::device_memory;

type Objects<Settings> = Table<Arc<Object<Settings>>>;

static TEXTURES: Objects<(TextureDescriptor, Option<ViewDescriptor>)> = Table::new(Code::INVALID_VALUE);
static SURFACES: Objects<()> = Table::new(Code::INVALID_VALUE);

struct Object<Settings> {
    resource: ResourceDescriptor,
    settings: Settings,
    owner: Handle,
    _record: (hip::Memory, Binding),
}

fn add<S>(
    table: &Objects<S>,
    context: &Context,
    binding: Binding,
    resource: ResourceDescriptor,
    settings: S,
) -> Result<Handle> {
    let memory = device_memory(context.device, size_of::<Image>() as u64)?;
    let address = memory.device_address();
    // SAFETY: the memory has that size.
    unsafe { binding.upload(context.device, address) }?;
    let object = Object { resource, settings, owner: context.handle, _record: (memory, binding) };
    Ok(table.insert(address as Handle, Arc::new(object)))
}

fn destroy<S>(table: &Objects<S>, handle: Handle) -> Result {
    if handle == 0 {
        return Ok(());
    }
    let _object = table.remove(handle)?;
    waiting::wait_for_all_devices();
    Ok(())
}

pub fn create_texture(
    handle: Out<Handle>,
    In(descriptor): In<ResourceDescriptor>,
    In(settings): In<TextureDescriptor>,
    view: Option<In<ViewDescriptor>>,
) -> Result {
    let (context, view) = (context::current()?, view.map(|view| view.0));
    let resource = view.iter().try_fold(Resource::described(&descriptor)?, Resource::through)?;
    settings.check()?;
    require(settings.has(NORMALIZED_COORDINATES) || descriptor.kind != resource_type::MIPMAPPED_ARRAY)?;
    require(!settings.has(SEAMLESS_CUBEMAP) || resource.descriptor().is_some_and(|array| array.has(CUBEMAP)))?;
    let is_filtered = settings.filter == filter_mode::LINEAR && !matches!(resource.texels, Texels::Linear { .. });
    if is_filtered && !settings.format_of(&resource)?.reads_floats() {
        return Err(Code::INVALID_VALUE.because("a texture that gives integers cannot be filtered"));
    }
    let binding = Binding::texture(context.device, resource, &settings)?;
    handle.set(add(&TEXTURES, &context, binding, descriptor, (settings, view))?)
}

pub fn destroy_texture(handle: Handle) -> Result {
    destroy(&TEXTURES, handle)
}

pub fn get_texture_resource(descriptor: Out<ResourceDescriptor>, handle: Handle) -> Result {
    descriptor.set(TEXTURES.get(handle)?.resource)
}

pub fn get_texture_settings(descriptor: Out<TextureDescriptor>, handle: Handle) -> Result {
    descriptor.set(TEXTURES.get(handle)?.settings.0)
}

pub fn get_texture_view(descriptor: Out<ViewDescriptor>, handle: Handle) -> Result {
    descriptor.set(TEXTURES.get(handle)?.settings.1.ok_or(Code::INVALID_VALUE)?)
}

pub fn create_surface(handle: Out<Handle>, In(descriptor): In<ResourceDescriptor>) -> Result {
    let context = context::current()?;
    require(descriptor.kind == resource_type::ARRAY)?;
    let binding = Binding::surface(context.device, Resource::described(&descriptor)?)?;
    handle.set(add(&SURFACES, &context, binding, descriptor, ())?)
}

pub fn destroy_surface(handle: Handle) -> Result {
    destroy(&SURFACES, handle)
}

pub fn get_surface_resource(descriptor: Out<ResourceDescriptor>, handle: Handle) -> Result {
    descriptor.set(SURFACES.get(handle)?.resource)
}

pub(super) fn forget_context(context: &Context) {
    TEXTURES.remove_where(|object| object.owner == context.handle);
    SURFACES.remove_where(|object| object.owner == context.handle);
}
