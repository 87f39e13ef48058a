//! The verifier: what every pass may assume of a graph, and must leave true.

use rustc_hash::FxHashSet;

use super::{Graph, Node, NodeId, Origin, Value, infer};
use crate::error::{Result, ensure};

impl Graph {
    /// Checks the order, types, origins and names of all nodes, in subgraphs too.
    pub fn verify(&self) -> Result<()> {
        let mut names = FxHashSet::default();
        for (id, node) in self.iter() {
            let checked = self.verify_node(id, node).and_then(|()| {
                let unique = node.meta.full_name().is_none_or(|name| names.insert(name));
                ensure!(unique, Internal, "its name is taken");
                Ok(())
            });
            checked.map_err(|error| error.about(format_args!("invalid node {} ({})", id.index(), node.op.name())))?;
        }
        let end = NodeId::new(self.nodes.len());
        ensure!(self.output_values().all(|value| self.defines(value, end)), Internal, "an output is not defined");
        Ok(())
    }

    fn verify_node(&self, id: NodeId, node: &Node) -> Result<()> {
        ensure!(node.args.iter().all(|&arg| self.defines(arg, id)), Internal, "an operand is not defined before it");
        let operands: Vec<_> = node.args.iter().map(|&arg| self.ty(arg)).collect();
        ensure!(infer(&node.op, &operands)? == node.types, Internal, "its type is not the inferred one");
        ensure!(!node.is_input() || node.meta.name.is_some(), Internal, "an input needs a name");
        if let Origin::Derivative(Some(forward)) = node.meta.origin {
            ensure!(forward < id, Internal, "it comes before the node that it is a derivative of");
        }
        node.op.subgraphs().iter().try_for_each(|body| body.graph.verify())
    }

    fn defines(&self, value: Value, before: NodeId) -> bool {
        value.node < before && (value.result as usize) < self[value.node].types.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{DType, Type};
    use crate::ir::{Builder, Output};

    fn sine() -> Graph {
        let b = Builder::new();
        let value = b.expr(b.input("x", Type::new(DType::F32, [2]))).sin().value;
        b.finish(vec![Output { name: None, value }]).unwrap()
    }

    fn complaint(damage: impl FnOnce(&mut Graph)) -> String {
        let mut graph = sine();
        damage(&mut graph);
        graph.verify().unwrap_err().to_string()
    }

    #[test]
    fn points_at_the_bad_node() {
        assert_eq!(
            complaint(|graph| graph.nodes[1].args[0] = NodeId::new(1).value()),
            "invalid node 1 (sin): an operand is not defined before it"
        );
        assert_eq!(
            complaint(|graph| graph.nodes[1].types[0].dtype = DType::F64),
            "invalid node 1 (sin): its type is not the inferred one"
        );
        assert_eq!(
            complaint(|graph| graph.nodes[1].meta.name = Some("x".into())),
            "invalid node 1 (sin): its name is taken"
        );
        assert_eq!(complaint(|graph| graph.outputs[0].value.result = 1), "an output is not defined");
    }
}
