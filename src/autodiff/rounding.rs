//! An estimate of how far rounding has moved a function's result.
//!
//! To first order, the error is a sum over the intermediate values: each one's rounding, times the result's slope by it.
//! Forward mode gives that sum for one pattern of roundings. Its terms may cancel by chance, so a few patterns are tried.

use super::push_forward;
use crate::data::DType;
use crate::error::Result;
use crate::ir::{Builder, Control, Expr, Graph, Op, Subgraph, Unary, Value};
use crate::stabilize::stable_form;

/// For each pattern, how far the phase of its weights advances from one element to the next. Any unrelated angles do.
const PHASE_STEPS: [f64; 3] = [1.0, 2.399_963, 4.123_106];

/// A function of the same inputs as `f` that gives the error of its one result, in units of the dtype's epsilon. It counts
/// only the values that depend on the first input, since the rounding of the others is the same wherever that is.
pub(crate) fn rounding_error(f: &Subgraph) -> Result<Subgraph> {
    // What is computed is an idiom's stable form, and that rounds far less.
    let stable = f.graph.translate(Builder::sharing(), |b, node, args| {
        stable_form(b, &node.op, args, &Some).map_or_else(|| b.copy(node, args), |it| smallvec::smallvec![it.value])
    })?;
    let stable = stable.pruned(true);
    Subgraph::build(&f.parameters(), |b, args| {
        let errors = PHASE_STEPS.into_iter().map(|phase_step| {
            let size = b.number(DType::F64, 0.0).apply(Op::Unary(Unary::Identity));
            let result = perturbed(&stable, args, size, phase_step);
            let slope = push_forward(b, &[(size.value, size.number(1.0).value)], &[result])[0];
            slope.map_or_else(|| b.zeros(&b.ty(result)), |slope| b.expr(slope).abs())
        });
        Ok(vec![errors.reduce(|a, c| a + c).expect("there are patterns").value])
    })
}

/// Inlines `graph`, with each float that depends on its first input multiplied by `1 + size*weight`.
fn perturbed(graph: &Graph, args: &[Value], size: Expr<'_>, phase_step: f64) -> Value {
    let (b, mut inputs) = (size.builder, args.iter().enumerate());
    // For each node: its results, and whether they depend on the first input.
    let mut copies = Vec::<(Vec<Value>, bool)>::new();
    let mut elements = 1;
    for node in &graph.nodes {
        if node.is_input() {
            copies.extend(inputs.next().map(|(position, &arg)| (vec![arg], position == 0)));
            continue;
        }
        let operands: Vec<_> = node.args.iter().map(|arg| copies[arg.node.index()].0[arg.result as usize]).collect();
        let varies = node.args.iter().any(|arg| copies[arg.node.index()].1);
        // The roundings inside a loop add up like a random walk.
        let growth = if let Op::Control(Control::Scan(scan), _) = node.op { (scan.len as f64).sqrt() } else { 1.0 };
        let perturb = |value: Value| {
            let (value, ty) = (b.expr(value), b.ty(value));
            if !varies || !ty.dtype.is_float() {
                return value.value;
            }
            let positions = b.apply(Op::Iota(ty.shape.size()), &[]).cast(DType::F64) + elements as f64;
            let weights = (positions.square() * phase_step).sin().reshape(&ty.shape) * growth;
            elements += ty.shape.size();
            (value * (size * weights + 1.0).cast(ty.dtype)).value
        };
        copies.push((b.add(node.op.clone(), &operands).into_iter().map(perturb).collect(), varies));
    }
    let result = graph.outputs[0].value;
    copies[result.node.index()].0[result.result as usize]
}
