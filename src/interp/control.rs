//! What loops and branches mean.

use super::{eval, run};
use crate::data::{Array, Type};
use crate::error::Result;
use crate::ir::{Control, Cut, Op, Scan, Subgraph};

pub(super) fn control(control: Control, bodies: &[Subgraph], args: &[&Array], results: &[Type]) -> Result<Vec<Array>> {
    let call = |body: usize, first: &[Array]| {
        run(&bodies[body].graph, &first.iter().chain(args[first.len()..].iter().copied()).collect::<Vec<_>>())
    };
    let owned = |count: usize| args[..count].iter().map(|&arg| arg.clone()).collect::<Vec<_>>();
    match control {
        Control::Custom { .. } | Control::Root | Control::Checkpoint => call(0, &[]),
        Control::Cond => run(&bodies[usize::from(!args[0].get(0).to::<bool>())].graph, &args[1..]),
        Control::While { carries, .. } => {
            let mut state = owned(carries);
            while call(0, &state)?[0].get(0).to() {
                state = call(1, &state)?;
            }
            Ok(state)
        }
        Control::Scan(Scan { carries, scanned, len, reverse, .. }) => {
            let mut state = owned(carries);
            let mut stacks =
                results[carries..].iter().map(|ty| Array::zeros(ty.dtype, &ty.shape)).collect::<Result<Vec<_>>>()?;
            for step in (0..len).map(|step| if reverse { len - 1 - step } else { step }) {
                for &all in &args[carries..carries + scanned] {
                    state.extend(eval(&Op::slice_axis(all.dims(), 0, Cut::At(step)), &[all])?);
                }
                let mut next = call(0, &state)?;
                for (stack, row) in stacks.iter_mut().zip(next.drain(carries..).chain(state)) {
                    row.scalars()
                        .zip(step * row.dims().size()..)
                        .for_each(|(value, position)| stack.set(position, value));
                }
                state = next;
            }
            Ok(state.into_iter().chain(stacks).collect())
        }
    }
}
