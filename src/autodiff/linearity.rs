//! Whether a custom rule is linear in its vector. Only then is its gradient by that vector its transpose.

use crate::error::{Result, bail};
use crate::ir::{Binary, Control, Graph, Node, Op, Reduction, Scan, Unary};

/// How a value depends on the vector.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Degree {
    Zero,
    Fixed,
    Linear,
}

use Degree::*;

/// Fails unless the floats that `rule` gives are linear in the inputs that are `active`.
pub(super) fn check(rule: &Graph, active: &[bool]) -> Result<()> {
    let inputs: Vec<_> = active.iter().map(|&is_active| if is_active { Linear } else { Fixed }).collect();
    let outcome = degrees(rule, &inputs).and_then(|degrees| {
        let floats =
            degrees.into_iter().zip(rule.output_values()).filter(|&(_, value)| rule.ty(value).dtype.is_float());
        sum(floats.map(|(degree, _)| degree).chain([Linear]))
    });
    outcome.map(drop).map_err(|error| error.about("this mode needs a rule that is linear in its vector"))
}

fn degrees(graph: &Graph, inputs: &[Degree]) -> Result<Vec<Degree>> {
    let (mut inputs, mut all) = (inputs.iter().copied(), Vec::<Vec<Degree>>::new());
    for node in &graph.nodes {
        let operands: Vec<_> = node.args.iter().map(|arg| all[arg.node.index()][arg.result as usize]).collect();
        all.push(match &node.op {
            Op::Input(_) => inputs.next().into_iter().collect(),
            op if op.subgraphs().is_empty() => vec![degree(node, &operands)?; node.types.len()],
            op => through_subgraphs(op, operands)?,
        });
    }
    Ok(graph.output_values().map(|value| all[value.node.index()][value.result as usize]).collect())
}

fn degree(node: &Node, operands: &[Degree]) -> Result<Degree> {
    Ok(match (&node.op, operands) {
        (Op::Fill(value, _), _) if value.is(0.0) => Zero,
        (Op::Constant(values), _) if values.0.scalars().all(|value| value.is(0.0)) => Zero,
        (Op::Binary(Binary::Add | Binary::Sub) | Op::Concat(_) | Op::Stack(_), terms) => sum(terms.iter().copied())?,
        (Op::Select, &[_, a, b]) | (Op::ScatterAdd(_), &[a, _, b]) => sum([a, b])?,
        (Op::Binary(Binary::Mul) | Op::Matmul | Op::Conv(_), [Zero, _] | [_, Zero]) => Zero,
        (Op::Binary(Binary::Mul | Binary::Div) | Op::Matmul | Op::Conv(_), &[x, Fixed]) | (Op::Gather(_), &[x, _]) => x,
        (Op::Binary(Binary::Mul) | Op::Matmul | Op::Conv(_) | Op::Linalg(_), &[Fixed, x]) => x,
        (Op::Unary(Unary::Neg | Unary::Identity) | Op::Reduce(Reduction::Sum | Reduction::Mean, _), &[x]) => x,
        (Op::Cumsum(_) | Op::Pad(_) | Op::Unstack(_) | Op::Powi(1) | Op::Pool(Reduction::Mean, _), &[x]) => x,
        (op, &[x]) if op.is_view() || matches!(op, Op::Cast(dtype) if dtype.is_float()) => x,
        (op, _) if operands.contains(&Linear) => bail!(Gradient, "the vector goes into `{}`", op.name()),
        _ => Fixed,
    })
}

fn sum(terms: impl IntoIterator<Item = Degree>) -> Result<Degree> {
    terms.into_iter().try_fold(Zero, |sum, term| match (sum, term) {
        (Zero, other) | (other, Zero) => Ok(other),
        _ if sum == term => Ok(sum),
        _ => bail!(Gradient, "a term lacks the vector as a factor"),
    })
}

fn through_subgraphs(op: &Op, mut operands: Vec<Degree>) -> Result<Vec<Degree>> {
    let of = |body: usize, operands: &[Degree]| degrees(&op.subgraphs()[body].graph, operands);
    let sums = |a: &[Degree], b: &[Degree]| a.iter().zip(b).map(|(&a, &b)| sum([a, b])).collect::<Result<Vec<_>>>();
    match *op {
        Op::Control(Control::Cond, _) => sums(&of(0, &operands[1..])?, &of(1, &operands[1..])?),
        Op::Control(control @ (Control::Scan(Scan { carries, .. }) | Control::While { carries, .. }), ref bodies) => {
            loop {
                let results = (0..bodies.len()).try_fold(Vec::new(), |_, body| of(body, &operands))?;
                let carried = sums(&operands[..carries], &results)?;
                if carried == operands[..carries] {
                    let has_history = matches!(control, Control::Scan(Scan { history: true, .. }));
                    break Ok(
                        [&carried, &results[carries..], &carried[..if has_history { carries } else { 0 }]].concat()
                    );
                }
                operands[..carries].copy_from_slice(&carried);
            }
        }
        _ => of(0, &operands),
    }
}
