//! Value numbering that sees through signs. A function of `a - b` has the same slopes by both but for those, and storing
//! each once more than halves the memory of a call.

use rustc_hash::FxHashMap;

use crate::ir::{Binary, Graph, NodeId, Op, Unary, Value};

/// A magnitude's number, and whether the value is its negative.
pub(super) type Signed = (u32, bool);

#[derive(PartialEq, Eq, Hash)]
enum Magnitude {
    Other(Value),
    Product([u32; 2]),
    Sum([u32; 2]),
    Difference([u32; 2]),
}

#[derive(Default)]
pub(super) struct Numbering {
    values: FxHashMap<Value, Signed>,
    magnitudes: FxHashMap<Magnitude, u32>,
}

impl Numbering {
    /// Values with the same number are equal, but perhaps for the sign of a zero.
    pub fn of(&mut self, graph: &Graph, value: Value) -> Signed {
        let is_arithmetic = |id: NodeId| {
            matches!(graph[id].op, Op::Unary(Unary::Neg) | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul))
        };
        for id in graph.cone([value], |id| self.values.contains_key(&id.value()) || !is_arithmetic(id)) {
            let operands: Vec<_> = graph[id].args.iter().map(|&arg| self.known(arg)).collect();
            let signed = match (&graph[id].op, &operands[..]) {
                (Op::Binary(Binary::Mul), &[a, b]) => {
                    (self.number(Magnitude::Product([a.0.min(b.0), a.0.max(b.0)])), a.1 != b.1)
                }
                (Op::Binary(op), &[a, b]) => self.sum(a, (b.0, b.1 != (*op == Binary::Sub))),
                _ => (operands[0].0, !operands[0].1),
            };
            self.values.insert(id.value(), signed);
        }
        self.known(value)
    }

    fn sum(&mut self, a: Signed, b: Signed) -> Signed {
        let (first, second) = (a.min(b), a.max(b));
        let kind = if first.1 == second.1 { Magnitude::Sum } else { Magnitude::Difference };
        (self.number(kind([first.0, second.0])), first.1)
    }

    fn known(&mut self, value: Value) -> Signed {
        self.values.get(&value).copied().unwrap_or_else(|| (self.number(Magnitude::Other(value)), false))
    }

    fn number(&mut self, magnitude: Magnitude) -> u32 {
        let next = self.magnitudes.len() as u32;
        *self.magnitudes.entry(magnitude).or_insert(next)
    }
}
