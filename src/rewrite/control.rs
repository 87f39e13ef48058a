//! Loops and branches: drops what they compute for nobody, moves their constants inside, and rewrites their subgraphs.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Goal, Log, rewrite};
use crate::error::Result;
use crate::ir::{Builder, Control, Graph, Node, Op, Scan, Subgraph, Translation, Value, flagged, unflagged};

pub(super) fn rewrite_subgraphs(graph: Graph, goal: Goal, log: &mut Log) -> Result<Graph> {
    if graph.nodes.iter().all(|node| node.op.subgraphs().is_empty()) {
        return Ok(graph);
    }
    // A scan and its twin with a history become one node, and then the history that nothing reads is dropped.
    let mut graph = graph.translate(Builder::sharing(), |b, node, args| match &node.op {
        Op::Control(Control::Scan(scan), bodies) => {
            b.add(Op::Control(Control::Scan(Scan { history: true, ..*scan }), bodies.clone()), args)
        }
        _ => b.copy(node, args),
    })?;
    for node in &mut graph.nodes {
        if let Op::Control(Control::Scan(scan), bodies) = &mut node.op {
            (*scan, bodies[0]) = scan.without_history(&bodies[0])?;
        }
    }

    let mut live: FxHashSet<Value> = graph.output_values().collect();
    let mut needs = Vec::new();
    for (id, node) in graph.iter().rev() {
        let results: Vec<_> = graph.results(id).iter().map(|value| live.contains(value)).collect();
        let need = (results.contains(&true) || node.is_input()).then(|| Needs::of(node, results));
        live.extend(need.iter().flat_map(|need| flagged(&node.args, &need.operands)));
        needs.push(need);
    }
    let (b, mut translation) = (Builder::sharing(), Translation::new(&graph));
    for ((id, node), needs) in graph.iter().zip(needs.into_iter().rev()) {
        let Some(needs) = needs else { continue };
        b.set_context(translation.meta(&node.meta));
        let args = translation.values(&flagged(&node.args, &needs.operands));
        let results = match &node.op {
            Op::Control(control, bodies) => {
                let results =
                    reduced(&b, *control, bodies, &unflagged(&args, &needs.operands), &needs.results, goal, log)?;
                unflagged(&results, &needs.results).into_iter().map(|result| result.unwrap_or(results[0])).collect()
            }
            _ => b.copy(node, &args),
        };
        translation.record(id, results);
    }
    Ok(b.finish(translation.outputs(&graph))?.pruned(true))
}

struct Needs {
    operands: Vec<bool>,
    results: Vec<bool>,
}

impl Needs {
    /// A carried value is needed as a result too if a later step needs it.
    fn of(node: &Node, mut results: Vec<bool>) -> Self {
        let either = |a: Vec<bool>, b: Vec<bool>| a.into_iter().zip(b).map(|(a, b)| a | b).collect::<Vec<_>>();
        let (carries, bodies) = match &node.op {
            Op::Control(Control::Scan(Scan { carries, .. }) | Control::While { carries, .. }, bodies) => {
                (*carries, bodies)
            }
            Op::Control(Control::Cond, bodies) => {
                let operands = either(inputs_behind(&bodies[0], &results), inputs_behind(&bodies[1], &results));
                return Self { operands: [true].into_iter().chain(operands).collect(), results };
            }
            Op::Control(Control::Checkpoint, bodies) => {
                return Self { operands: inputs_behind(&bodies[0], &results), results };
            }
            _ => return Self { operands: vec![true; node.args.len()], results },
        };
        let tested =
            if let [test, _] = &bodies[..] { inputs_behind(test, &[true]) } else { vec![false; node.args.len()] };
        loop {
            let mut operands = either(inputs_behind(&bodies[bodies.len() - 1], &results), tested.clone());
            (0..carries).for_each(|position| operands[position] |= results[position]);
            if operands[..carries] == results[..carries] {
                return Self { operands, results };
            }
            results[..carries].copy_from_slice(&operands[..carries]);
        }
    }
}

fn inputs_behind(Subgraph { graph, .. }: &Subgraph, outputs: &[bool]) -> Vec<bool> {
    let cone = graph.cone(flagged(&graph.output_values().collect::<Vec<_>>(), outputs), |_| false);
    graph.inputs().map(|(id, _)| cone.binary_search(&id).is_ok()).collect()
}

/// Adds the op with only the operands that are given and the results that are `wanted`.
fn reduced(
    b: &Builder,
    control: Control,
    bodies: &[Subgraph],
    args: &[Option<Value>],
    wanted: &[bool],
    goal: Goal,
    log: &mut Log,
) -> Result<Vec<Value>> {
    let given = |range: std::ops::Range<usize>| args[range].iter().flatten().count();
    let (captures, control) = match control {
        Control::Scan(scan @ Scan { carries, scanned, .. }) => (
            carries + scanned,
            Control::Scan(Scan { carries: given(0..carries), scanned: given(carries..carries + scanned), ..scan }),
        ),
        Control::While { carries, bound } => (carries, Control::While { carries: given(0..carries), bound }),
        Control::Checkpoint => (0, control),
        _ => (1, control),
    };
    let constant = |position: usize| {
        let op = b.graph()[args[position].filter(|_| position >= captures)?.node].op.clone();
        matches!(op, Op::Fill(..) | Op::Constant(_)).then_some(op)
    };
    let is_passed: Vec<_> =
        (0..args.len()).map(|position| args[position].is_some() && constant(position).is_none()).collect();
    let first = usize::from(control == Control::Cond);

    let mut rewritten = Vec::new();
    for (number, body) in bodies.iter().enumerate() {
        let types = body.parameters();
        let narrowed = Subgraph::build(&flagged(&types, &is_passed[first..]), |inner, inputs| {
            let inputs = unflagged(inputs, &is_passed[first..]).into_iter().zip(&types).zip(first..);
            let fill =
                |position, ty| constant(position).map_or_else(|| inner.zeros(ty), |op| inner.apply(op, &[])).value;
            let results = inner.inline(
                &body.graph,
                &inputs.map(|((input, ty), position)| input.unwrap_or_else(|| fill(position, ty))).collect::<Vec<_>>(),
            );
            let is_test = matches!(control, Control::While { .. }) && number == 0;
            Ok(if is_test { results.into_vec() } else { flagged(&results, wanted) })
        })?;
        // An explanation shows the whole of this as one step.
        let steps = log.steps.take();
        rewritten.push(Subgraph::new(Arc::new(rewrite(&narrowed.graph, goal, log)?)));
        log.steps = steps;
    }
    Ok(b.control(control, rewritten, &flagged(args, &is_passed).into_iter().flatten().collect::<Vec<_>>())?.into_vec())
}
