//! Calls whose inputs, outputs and scratch memory border on guard pages, so that code which leaves them crashes the test.
#![allow(unsafe_code)]

use region::{Allocation, Protection, page};

use crate::data::{Element, with_element};
use crate::{Array, Buffer, BufferMut, Compiled, Result};

/// A copy of some elements that starts just after such a page, or ends just before one. There, a length that is no multiple
/// of a vector's also makes the start misaligned.
fn copy<'p, T: Element>(elements: &[T], is_at_end: bool, pages: &'p mut Option<Allocation>) -> &'p mut [T] {
    let (guard, bytes) = (page::size(), size_of_val(elements));
    let room = bytes.max(1).next_multiple_of(guard);
    let first =
        pages.insert(region::alloc(room + 2 * guard, Protection::NONE).unwrap()).as_mut_ptr::<u8>().wrapping_add(guard);
    // SAFETY: the pages are this allocation's, and the elements lie within those that are made writable.
    unsafe {
        region::protect(first, room, Protection::READ_WRITE).unwrap();
        let start = first.add(if is_at_end { room - bytes } else { 0 }).cast::<T>();
        start.copy_from(elements.as_ptr(), elements.len());
        std::slice::from_raw_parts_mut(start, elements.len())
    }
}

pub(super) fn call(compiled: &Compiled, inputs: &[Array], is_at_end: bool) -> Result<Vec<Array>> {
    // The outputs do not start as zeros, so an element that is never written shows.
    let stale = |zeros: Array| Array::collect(&zeros.ty(), zeros.scalars().map(|_| Ok(crate::data::Scalar::I32(77))));
    let outputs = compiled.allocate_outputs()?.into_iter().map(stale).collect::<Result<Vec<_>>>()?;
    let mut pages: Vec<_> = inputs.iter().chain(&outputs).map(|_| None).collect();
    let guard = |(array, pages): (&Array, _)| -> Box<dyn BufferMut + '_> {
        with_element!(array.dtype(), T => Box::new(copy(array.as_slice::<T>().unwrap(), is_at_end, pages)))
    };
    let mut buffers: Vec<_> = inputs.iter().chain(&outputs).zip(&mut pages).map(guard).collect();
    let (read, written) = buffers.split_at_mut(inputs.len());
    let read: Vec<_> = read.iter().map(|it| &**it as &dyn Buffer).collect();
    let mut results: Vec<_> = written.iter_mut().map(|it| &mut **it as &mut dyn BufferMut).collect();
    // Scratch memory starts on a cache line, so it also has to end on one.
    let (bytes, mut scratch_pages) = (vec![0u8; compiled.scratch_bytes().next_multiple_of(64)], None);
    compiled.workspace().call_in(copy(&bytes, is_at_end, &mut scratch_pages), &read, &mut results)?;
    written.iter().zip(&outputs).map(|(buffer, like)| buffer.to_array().reshape(like.shape())).collect()
}
