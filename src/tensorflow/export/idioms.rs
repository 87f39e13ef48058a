//! The functions that are several ops here and one in TensorFlow, such as `isfinite` and `inv`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Binary, Compare, Graph, Linalg, NodeId, Op, Unary, Value};

#[derive(Default)]
pub(super) struct Idioms {
    /// TensorFlow's op and its operand, for each node that ends an idiom.
    pub ops: FxHashMap<NodeId, (&'static str, Value)>,
    /// The nodes without a name that only idioms read.
    pub parts: FxHashSet<NodeId>,
}

impl Idioms {
    pub fn of(graph: &Graph) -> Self {
        let mut idioms = Self::default();
        let (mut read, mut replaced) =
            (graph.output_values().map(|it| it.node).collect::<FxHashSet<_>>(), FxHashSet::default());
        for (id, node) in graph.iter().rev() {
            let operands = node.args.iter().map(|arg| arg.node);
            if replaced.contains(&id) && !read.contains(&id) && node.meta.name.is_none() && !node.is_input() {
                idioms.parts.insert(id);
                replaced.extend(operands);
            } else if let Some((op, operand)) = idiom(graph, id) {
                idioms.ops.insert(id, (op, operand));
                read.insert(operand.node);
                replaced.extend(operands);
            } else {
                read.extend(operands);
            }
        }
        idioms
    }
}

fn idiom(graph: &Graph, id: NodeId) -> Option<(&'static str, Value)> {
    let &[x, y] = &graph[id].args[..] else { return None };
    let compared_with_infinity = || {
        let is_infinity = graph.literal(y).is_some_and(|it| it.is(f64::INFINITY)) && graph[y.node].meta.name.is_none();
        (graph[x.node].op == Op::Unary(Unary::Abs) && is_infinity).then(|| graph[x.node].args[0])
    };
    match graph[id].op {
        _ if !graph.ty(x).dtype.is_float() => None,
        Op::Compare(Compare::NotEqual) if x == y => Some(("IsNan", x)),
        Op::Compare(Compare::Less) => Some(("IsFinite", compared_with_infinity()?)),
        Op::Compare(Compare::Equal) => Some(("IsInf", compared_with_infinity()?)),
        Op::Linalg(Linalg::Solve) if graph.shape(x) == graph.shape(y) && is_identity(graph, y) => {
            Some(("MatrixInverse", x))
        }
        _ => None,
    }
}

/// Whether square matrices are those of [`Expr::identity_like`](crate::ir::Expr::identity_like), or those folded.
fn is_identity(graph: &Graph, matrices: Value) -> bool {
    let side = graph.shape(matrices).last().copied().unwrap_or_default();
    // What the user named may yet be given another value.
    let open = |value: Value| {
        Some(&graph[value.node]).filter(|node| node.meta.name.is_none()).map(|node| (&node.op, &node.args[..]))
    };
    let operands = |value, wanted: &Op| open(value).filter(|(op, _)| *op == wanted).map(|(_, args)| args);
    let is_diagonal = |mask: Value| {
        let &[offset, zero] = operands(mask, &Op::Compare(Compare::Equal))? else { return None };
        let &[columns, rows] = operands(offset, &Op::Binary(Binary::Sub))? else { return None };
        let rows = operands(rows, &Op::Reshape([side, 1].into()))?[0];
        operands(columns, &Op::Iota(side)).and(operands(rows, &Op::Iota(side)))?;
        graph.literal(zero).filter(|zero| zero.is(0.0))
    };
    let matrix = match open(matrices) {
        Some((Op::Broadcast(_), &[matrix])) => matrix,
        _ => matrices,
    };
    graph.shape(matrix)[..] == [side, side]
        && match open(matrix) {
            Some((Op::Cast(_), &[mask])) => is_diagonal(mask).is_some(),
            Some((Op::Constant(values), _)) => {
                values.0.scalars().enumerate().all(|(at, value)| value.is(f64::from(at % (side + 1) == 0)))
            }
            _ => false,
        }
}
