//! The compiled functions that IPOPT calls. The data are the last inputs of each.

use super::Bounds;
use crate::ecosystem::data::{Data, UNKNOWNS, check_result, trace_on};
use crate::error::ensure;
use crate::{
    Argument, Array, Compiled, DType, Function, Options, Pattern, Result, Sparse, Tensor, concat, constant,
    lagrangian_hessian, sparse_jacobian,
};

#[derive(Debug)]
pub(super) struct Code {
    pub objective: Compiled,
    pub gradient: Compiled,
    pub constraints: Compiled,
    pub jacobian: (Compiled, Pattern),
    /// Its lower triangle. The objective's weight and the multipliers follow the unknowns.
    pub hessian: (Compiled, Pattern),
    /// The lower and upper bounds of the unknowns, and then those of the constraints. It has no unknowns of its own.
    pub bounds: Compiled,
    /// How many of the constraints are the user's.
    pub own_constraints: usize,
}

impl Code {
    pub fn new<D: Argument>(
        len: usize,
        tree: &D,
        objective: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        constraints: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        bounds: impl FnOnce(D::Tensors) -> Bounds,
        options: &Options,
    ) -> Result<(Self, Data)> {
        ensure!(len > 0, Argument, "the problem has no unknowns");
        let (objective, data) = trace_on(len, tree, objective)?;
        check_result("the objective", &objective.outputs()[0].ty, 0)?;
        let (constraints, _) = trace_on(len, tree, constraints)?;
        check_result("the constraints", &constraints.outputs()[0].ty, 1)?;
        let own_constraints = constraints.outputs()[0].ty.shape.size();
        let (bounds, _) = trace_on(0, tree, |_, data| {
            let Bounds { unknowns, constraints } = bounds(data);
            [*unknowns.start(), *unknowns.end(), *constraints.start(), *constraints.end()]
        })?;
        let lens = [len, len, own_constraints, own_constraints];
        check_bounds(&bounds, lens)?;

        // The `ipopt` crate makes slices of null pointers if there is no constraint. So then the first unknown stands in
        // as one, without bounds.
        let padding = usize::from(own_constraints == 0);
        let constraints = |x: Tensor, data: &[Tensor]| match apply(&constraints, x, data)[0] {
            _ if padding > 0 => x.slice(..padding),
            own => own,
        };
        let all_bounds = |none: Tensor, data: Vec<Tensor>| {
            let given = apply(&bounds, none, &data);
            let [low, high, least, most] = [0, 1, 2, 3].map(|it| given[it].broadcast_to(lens[it]));
            let padded = |own: Tensor, bound: f64| concat([own, constant(vec![bound; padding])], 0);
            [low, high, padded(least, f64::NEG_INFINITY), padded(most, f64::INFINITY)]
        };

        let arrays = data.arrays();
        let weights = (0.0, Array::zeros(DType::F64, [own_constraints + padding])?, &arrays);
        let code = Self {
            objective: objective.compile_with(options)?,
            gradient: objective.derivative(UNKNOWNS)?.compile_with(options)?,
            constraints: trace_on(len, &arrays, |x, data| constraints(x, &data))?.0.compile_with(options)?,
            jacobian: sparse(len, &arrays, options, |x, data| sparse_jacobian(|x| constraints(x, &data))(x))?,
            hessian: sparse(len, &weights, options, |x, (weight, multipliers, data)| {
                let hessian = lagrangian_hessian(|x| apply(&objective, x, &data)[0], |x| constraints(x, &data));
                hessian((x, weight, multipliers)).lower_triangle()
            })?,
            // An infinite bound is no mistake.
            bounds: trace_on(0, &arrays, all_bounds)?.0.compile_with(&options.clone().check_numerics(false))?,
            own_constraints,
        };
        ensure!(code.jacobian.1.entries() > 0, Argument, "no constraint depends on the unknowns");
        Ok((code, data))
    }
}

fn apply(function: &Function, unknowns: Tensor, data: &[Tensor]) -> Vec<Tensor> {
    function.apply(&[&[unknowns], data].concat())
}

/// The code for the values of a sparse matrix, and its pattern.
fn sparse<D: Argument>(
    len: usize,
    data: &D,
    options: &Options,
    matrix: impl FnOnce(Tensor, D::Tensors) -> Sparse,
) -> Result<(Compiled, Pattern)> {
    let mut found = None;
    let (function, _) = trace_on(len, data, |x, data| found.insert(matrix(x, data)).values)?;
    Ok((function.compile_with(options)?, found.expect("it was traced").pattern))
}

fn check_bounds(bounds: &Function, lens: [usize; 4]) -> Result<()> {
    let subjects = ["unknowns", "unknowns", "constraints", "constraints"];
    for ((port, len), subject) in bounds.outputs().into_iter().zip(lens).zip(subjects) {
        let message = || format!("a bound on the {subject} must be f64[] or f64[{len}], not {}", port.ty);
        ensure!(port.dtype() == DType::F64, DType, "{}", message());
        ensure!(port.shape().rank() == 0 || port.shape() == [len], Shape, "{}", message());
    }
    Ok(())
}
