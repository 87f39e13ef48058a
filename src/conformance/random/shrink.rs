//! Making a failing program small.

use super::Case;
use crate::conformance::interpreted;
use crate::ir::{Graph, Op, Output, Value};
use crate::prelude::*;

/// A case for which `fails` still holds: with the earliest value that shows it as the only result, and with as many of the ops
/// before that as possible replaced by inputs.
pub(super) fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    let values = |case: &Case| {
        let graph = &case.function.graph;
        graph.iter().filter(|(_, node)| !node.args.is_empty()).flat_map(|(id, _)| graph.results(id)).collect::<Vec<_>>()
    };
    case = values(&case).into_iter().map(|value| case.ending_at(value)).find(&fails).unwrap_or(case);
    while let Some(smaller) = values(&case).into_iter().rev().filter_map(|value| case.starting_at(value)).find(&fails) {
        case = smaller;
    }
    case
}

impl Case {
    fn ending_at(&self, value: Value) -> Self {
        Self::pruned(
            Graph { outputs: vec![Output { name: None, value }], ..Graph::clone(&self.function.graph) },
            self.inputs.clone(),
        )
    }

    fn starting_at(&self, value: Value) -> Option<Self> {
        let mut graph = Some(Graph::clone(&self.function.graph)).filter(|graph| graph[value.node].types.len() == 1)?;
        let (computed, mut inputs) = (self.ending_at(value), self.inputs.clone());
        let position = graph.inputs().filter(|(id, _)| *id < value.node).count();
        inputs.insert(position, interpreted(&computed.function, &computed.inputs).ok()?.remove(0));
        let name = (0..)
            .map(|n| format!("cut{n}"))
            .find(|name| self.function.inputs().iter().all(|port| !port.name().ends_with(name)))?;
        let node = &mut graph.nodes[value.node.index()];
        (node.op, node.args, node.meta.name) = (Op::Input(node.ty().clone()), Default::default(), Some(name.into()));
        Some(Self::pruned(graph, inputs))
    }

    fn pruned(graph: Graph, inputs: Vec<Array>) -> Self {
        let uses = graph.use_counts();
        let inputs =
            graph.inputs().zip(inputs).filter(|((id, _), _)| uses[id.index()] > 0).map(|(_, input)| input).collect();
        Self { function: Function::new(graph.pruned(false)), inputs }
    }
}

#[test]
fn only_the_culprit_is_left() {
    let function = Function::from_formula("exp(floor(sin(x) + y*y) * x) + y", DType::F64, &[]).unwrap();
    let case = Case { function, inputs: vec![0.0.into(), 1.5.into()] };
    let small = shrink(case, |case| case.function.to_string().contains("floor"));
    assert_eq!((small.function.formula().to_string(), small.inputs), ("floor(cut0)".to_owned(), vec![2.25.into()]));
}
