//! The memory of a call. Everything that generated code trusts is checked here.

use std::borrow::Borrow;
use std::iter::zip;
use std::ptr::NonNull;
use std::sync::Arc;

use super::executable::{ALIGNMENT, Executable, Pointer};
use crate::data::{Array, Buffer, BufferMut, Data, Layout, Stored, Type, with_element};
use crate::error::{Error, Result, count, error};
use crate::kernel::Place;

/// What scratch memory starts as in tests and debug builds, so that a read before a write shows: NaN in a float, and -1 in
/// an integer.
const POISON: u8 = 0xff;

/// The memory for one call at a time.
pub(crate) struct Workspace {
    executable: Arc<Executable>,
    scratch: Vec<u8>,
    table: Vec<Pointer>,
    inputs: Vec<Layout>,
    outputs: Vec<Layout>,
}

impl Workspace {
    /// Allocates all that calls need. If that fails, each call tries again and reports it.
    pub fn new(executable: Arc<Executable>) -> Self {
        let program = &executable.program;
        let mut table = vec![Pointer(std::ptr::null_mut()); 1 + program.inputs.len() + program.outputs.len()];
        table.extend(program.constants.iter().map(|constant| Pointer(constant.bytes().as_ptr().cast_mut())));
        let [inputs, outputs] =
            [&program.inputs, &program.outputs].map(|types| types.iter().map(Layout::new).collect());
        let mut workspace = Self { executable, scratch: Vec::new(), table, inputs, outputs };
        let _ = workspace.allocate();
        workspace
    }

    #[cold]
    fn allocate(&mut self) -> Result<()> {
        let bytes = self.executable.scratch_bytes();
        self.scratch = bytemuck::try_zeroed_vec(bytes.saturating_add(ALIGNMENT))
            .map_err(|()| error!(Limit, "out of memory for {bytes} bytes of scratch"))?;
        if cfg!(any(test, debug_assertions)) {
            self.scratch.fill(POISON);
        }
        let start = self.scratch.as_mut_ptr();
        self.table[0] = Pointer(start.wrapping_add(start.addr().next_multiple_of(ALIGNMENT) - start.addr()));
        Ok(())
    }

    /// For a function of scalars, these checks cost more than the kernel does. So errors are worked out in cold functions.
    #[inline]
    pub fn call(&mut self, inputs: &[&dyn Buffer], outputs: &mut [&mut dyn BufferMut]) -> Result<()> {
        self.prepare(inputs.len(), outputs.len())?;
        // SAFETY: after its first slot, the table has one for each input and output, and those have just been counted.
        let fits = unsafe {
            let slots = self.table.as_mut_ptr().add(1);
            bind(slots, inputs.iter(), &self.inputs, |input, layout| input.start_if(layout)).is_some_and(|slots| {
                bind(slots, outputs.iter_mut(), &self.outputs, |output, layout| output.start_mut_if(layout)).is_some()
            })
        };
        if !fits {
            return Err(self.misfit(inputs, outputs));
        }
        // SAFETY: every buffer has just been checked against its type, and the outputs are borrowed exclusively.
        unsafe { self.executable.run(&self.table) }
    }

    /// One call, with the caller's memory as its scratch.
    #[cfg(test)]
    pub fn call_in(
        mut self,
        scratch: &mut [u8],
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn BufferMut],
    ) -> Result<()> {
        assert!(scratch.len() >= self.executable.scratch_bytes() && scratch.as_ptr().addr().is_multiple_of(ALIGNMENT));
        scratch.fill(POISON);
        self.table[0] = Pointer(scratch.as_mut_ptr());
        self.call(inputs, outputs)
    }

    /// Computes into new arrays. They are not zeroed first, which would cost as much as many calls do.
    pub fn call_allocating(&mut self, inputs: &[impl Borrow<Array>]) -> Result<Vec<Array>> {
        self.prepare(inputs.len(), self.outputs.len())?;
        let arrays = inputs.iter().map(|input| input.borrow() as &dyn Buffer);
        let slots = self.table[1..].as_mut_ptr();
        // SAFETY: as in `call`.
        if unsafe { bind(slots, arrays.clone(), &self.inputs, |array, layout| array.start_if(layout)) }.is_none() {
            return Err(self.misfit(&arrays.collect::<Vec<_>>(), &[]));
        }
        let types = &self.executable.program.outputs;
        let mut outputs = Vec::with_capacity(types.len());
        for (ty, slot) in types.iter().zip(&mut self.table[1 + inputs.len()..]) {
            let mut data = Data::with_capacity(ty)?;
            *slot = Pointer(with_element!(ty.dtype, T => T::vec(&mut data).expect("its dtype").as_mut_ptr().cast()));
            outputs.push(data);
        }
        // SAFETY: the inputs have just been checked, and the outputs are new and as large as their types.
        unsafe { self.executable.run(&self.table)? };
        let finish = |(mut data, ty): (Data, &Type)| {
            // SAFETY: a run that succeeds has written every element of every output.
            with_element!(ty.dtype, T => unsafe { T::vec(&mut data).expect("its dtype").set_len(ty.shape.size()) });
            Array::own(ty.shape.clone(), data)
        };
        Ok(outputs.into_iter().zip(types).map(finish).collect())
    }

    #[inline(always)]
    fn prepare(&mut self, inputs: usize, outputs: usize) -> Result<()> {
        if self.scratch.is_empty() {
            self.allocate()?;
        }
        if (inputs, outputs) != (self.inputs.len(), self.outputs.len()) {
            return Err(self.miscount(inputs, outputs));
        }
        Ok(())
    }

    /// The error for the first buffer that does not fit.
    #[cold]
    fn misfit(&self, inputs: &[&dyn Buffer], outputs: &[&mut dyn BufferMut]) -> Error {
        let inputs = zip((0..).map(Place::Input), inputs.iter().copied());
        let outputs = zip((0..).map(Place::Output), outputs.iter().map(|output| &**output as &dyn Buffer));
        let mut ports = zip(inputs.chain(outputs), self.inputs.iter().chain(&self.outputs));
        let ((place, given), _) =
            ports.find(|((_, given), layout)| given.start_if(layout).is_none()).expect("one does not fit");
        self.executable.misfit(place, given)
    }

    #[cold]
    fn miscount(&self, inputs: usize, outputs: usize) -> Error {
        let (wanted, given) = match inputs == self.inputs.len() {
            true => (count(self.outputs.len(), "output"), outputs),
            false => (count(self.inputs.len(), "input"), inputs),
        };
        error!(Argument, "the function has {wanted}, but the call has {given}")
    }
}

/// Writes the start of each buffer into `slots`, and returns the slot after them; or `None` if one does not fit its layout.
///
/// # Safety
///
/// There must be a slot and a layout for each buffer.
#[inline(always)]
unsafe fn bind<B>(
    mut slots: *mut Pointer,
    buffers: impl Iterator<Item = B>,
    layouts: &[Layout],
    start_if: impl Fn(B, &Layout) -> Option<NonNull<u8>>,
) -> Option<*mut Pointer> {
    for (buffer, layout) in zip(buffers, layouts) {
        let start = start_if(buffer, layout)?;
        // SAFETY: as the caller promises.
        unsafe {
            slots.write(Pointer(start.as_ptr()));
            slots = slots.add(1);
        }
    }
    Some(slots)
}

impl Executable {
    #[cold]
    fn misfit(&self, place: Place, given: &dyn Buffer) -> Error {
        let buffer = self.program.buffers.iter().find(|buffer| buffer.place == place).expect("each port has a buffer");
        let (kind, advice) = match place {
            Place::Input(_) => ("input", "copy it with `Array::from`"),
            _ => ("output", "write into a buffer that is, and copy from there"),
        };
        given.region().misfit(
            format_args!("{kind} `{}`", buffer.name.as_deref().unwrap_or_default()),
            &buffer.ty,
            advice,
        )
    }
}
