//! Finds out which slopes are zeros, ones or constants, by computing them at two arbitrary points.
//!
//! That sees through whatever built them, such as a rotation about one axis that was written as a full matrix. It is no
//! proof, and needs to be none: the answer only chooses among orders of the same sums and products.

use rustc_hash::FxHashMap;

use super::elimination::Kind;
use crate::data::{Array, Scalar, Type};
use crate::interp;
use crate::ir::{Graph, NodeId, Value};

/// A larger tensor is not computed, nor is anything this many nodes before the first slope: both count as inputs.
const MAX_ELEMENTS: usize = 1024;
const MAX_DISTANCE: usize = 20_000;

/// The kind of each of some scalars.
pub(super) fn kinds(graph: &Graph, scalars: &[Value]) -> Vec<Kind> {
    let first = scalars.iter().map(|value| value.node.index()).min().unwrap_or(0);
    let cone = graph.cone(scalars.iter().copied(), |id| id.index() + MAX_DISTANCE < first);
    let samples = [0.0, 0.37].map(|offset| sample(graph, &cone, offset));
    let kind = |value: &Value| match samples.each_ref().map(|sample| Some(sample.get(value)?.get(0).to::<f64>().abs()))
    {
        [Some(0.0), Some(0.0)] => Kind::Zero,
        [Some(1.0), Some(1.0)] => Kind::Unit,
        [Some(a), Some(b)] if a == b => Kind::Constant,
        _ => Kind::Variable,
    };
    scalars.iter().map(kind).collect()
}

fn sample(graph: &Graph, cone: &[NodeId], mut seed: f64) -> FxHashMap<Value, Array> {
    // Multiples of the golden ratio, which never repeat, in the range where most functions are defined.
    let mut arbitrary = |ty: &Type| {
        let next = |_| {
            seed = (seed + 0.618_033_988_749_895).fract();
            Ok(Scalar::new(ty.dtype, 0.1 + 0.8 * seed))
        };
        Array::collect(ty, (0..ty.shape.size()).map(next)).ok()
    };
    let mut values = FxHashMap::<Value, Array>::default();
    for &id in cone.iter().filter(|&&id| graph[id].types.iter().all(|ty| ty.shape.size() <= MAX_ELEMENTS)) {
        let node = &graph[id];
        let operands = node.args.iter().map(|arg| values.get(arg)).collect::<Option<Vec<_>>>();
        let operands = operands.filter(|_| !node.is_input() && node.op.subgraphs().is_empty());
        let results = operands.and_then(|operands| interp::eval(&node.op, &operands).ok());
        let results = results.or_else(|| node.types.iter().map(&mut arbitrary).collect());
        values.extend(graph.results(id).into_iter().zip(results.unwrap_or_default()));
    }
    values
}
