//! What would mend an op that does not fit its operands. Each hint is found by trying the change, so it does fit.

use super::{Graph, Location, Op, Value, infer};
use crate::data::{DType, Shape, Type, wrong_dtype_hints};
use crate::error::{Error, ErrorKind, list};

/// Adds hints to the `error` that [`infer`] gave for an op, in the language that the op was written in.
pub(super) fn add(error: Error, graph: &Graph, op: &Op, args: &[Value], location: Option<Location>) -> Error {
    let site = Site { graph, op, args, is_rust: matches!(location, Some(Location::Rust(_))) };
    let hints = match (op, error.kind()) {
        (Op::Reshape(_), ErrorKind::Shape) => return miscounted(error, graph, args[0]),
        (Op::Matmul, ErrorKind::Shape) => site.transpositions(),
        (Op::Broadcast(shape), ErrorKind::Shape) => site.missing_axes(0, shape).into_iter().collect(),
        (_, ErrorKind::Shape) if op.is_pointwise() => site.broadcasts().into_iter().collect(),
        (_, ErrorKind::DType) => site.casts().into_iter().collect(),
        _ => Vec::new(),
    };
    error.with_hints(hints)
}

/// For an `error` that counts the elements of `value`: whether they are data that was decoded as the wrong dtype.
pub(crate) fn miscounted(error: Error, graph: &Graph, mut value: Value) -> Error {
    let Some(miscount) = error.miscount() else { return error };
    // Data is often cast and scaled before it is reshaped.
    while graph[value.node].op.is_pointwise() || graph[value.node].op.is_view() {
        match graph[value.node].args.iter().find(|&&arg| graph.shape(arg).size() == miscount.has) {
            Some(&arg) => value = arg,
            None => return error,
        }
    }
    match &graph[value.node].op {
        Op::Constant(constant) if constant.0.is_decoded() => constant.0.explain(error),
        Op::Constant(_) | Op::Input(_) => error.with_hints(wrong_dtype_hints(miscount, graph.ty(value).dtype, false)),
        _ => error,
    }
}

struct Site<'a> {
    graph: &'a Graph,
    op: &'a Op,
    args: &'a [Value],
    is_rust: bool,
}

impl Site<'_> {
    fn transpositions(&self) -> Vec<String> {
        let transposed = |position: usize| {
            let rank = self.shape(position).rank();
            let axes: Vec<_> = (0..rank.checked_sub(2)?).chain([rank - 1, rank - 2]).collect();
            let call = match (rank, self.is_rust) {
                (2, _) => self.call(position, "transpose", None),
                (_, true) => self.call(position, "permute", Some(format!("{axes:?}"))),
                (_, false) => self.call(position, "transpose", Some(format!("{axes:?}"))),
            };
            Some((call, axes.iter().map(|&axis| self.shape(position)[axis]).collect::<Shape>()))
        };
        let one = |position: usize| {
            let (call, shape) = transposed(position)?;
            let result = self.result_with(|types| types[position].shape = shape)?;
            Some(format!("it fits with {call}, and gives {}", result.shape))
        };
        let swapped = || {
            let result = self.result_with(|types| types.reverse())?;
            Some(format!("it fits with the operands in the other order, and gives {}", result.shape))
        };
        (0..2).filter_map(one).chain(swapped()).collect()
    }

    fn broadcasts(&self) -> Option<String> {
        let positions = || 0..self.args.len();
        let mut pairs = positions().flat_map(|a| positions().rev().map(move |b| (b, a)));
        pairs.find_map(|(position, other)| {
            let (shape, wanted) = (self.shape(position), self.shape(other));
            let is_reversed = shape.rank() > 1 && shape.iter().rev().eq(wanted.iter());
            match shape.broadcast(wanted) {
                Some(_) => None,
                None if is_reversed => Some(format!("it fits with {}", self.call(position, "transpose", None))),
                None => self.missing_axes(position, wanted),
            }
        })
    }

    /// If an operand's axes are among those of `wanted`, but not the last ones.
    fn missing_axes(&self, position: usize, wanted: &Shape) -> Option<String> {
        let shape = self.shape(position);
        let mut unplaced = shape.iter().rev().peekable();
        let mut lens: Vec<_> =
            wanted.iter().rev().map(|&len| *unplaced.next_if(|&&own| own == len || own == 1).unwrap_or(&1)).collect();
        lens.reverse();
        let surplus = lens.iter().take_while(|&&len| len == 1).count().min(lens.len().checked_sub(shape.rank())?);
        let lens = Shape::from(&lens[surplus..]);
        unplaced.peek().is_none().then_some(())?;
        let (lacks, call) = match (0..=shape.rank()).find(|&axis| shape.insert(axis, 1) == lens) {
            Some(axis) => ("an axis", self.call(position, "expand_dims", Some(axis.to_string()))),
            None => ("axes", self.call(position, "reshape", Some(format!("{lens:?}")))),
        };
        let hint = format!("{shape} lacks {lacks}: {call} makes it {lens}, which fits");
        Some(match self.graph[self.args[position].node].op {
            Op::Reduce(_, ref over) if !over.keep => {
                let keep = if self.is_rust { "keep(axes)" } else { "keepdims=true" };
                format!("{hint}; or reduce with `{keep}`")
            }
            _ => hint,
        })
    }

    /// The casts that make the op fit, to the dtype that loses least.
    fn casts(&self) -> Option<String> {
        let dtype = |position: usize| self.graph.ty(self.args[position]).dtype;
        let data = match self.op {
            Op::Select => vec![1, 2],
            Op::ScatterAdd(_) => vec![0, 2],
            Op::Gather(_) | Op::OneHot(..) | Op::Control(..) | Op::Call(_) => return None,
            _ => (0..self.args.len()).collect(),
        };
        let widest = data
            .iter()
            .map(|&position| dtype(position))
            .max_by_key(|it| (it.is_float(), it.size(), it.is_integer()))?;
        let changed = |to: DType| data.iter().copied().filter(move |&position| dtype(position) != to);
        let fits = |&to: &DType| {
            self.result_with(|types| changed(to).for_each(|position| types[position].dtype = to)).is_some()
        };
        let fallback = if widest == DType::Bool { DType::I32 } else { DType::F64 };
        let to = [widest, fallback, DType::F64].into_iter().find(fits)?;
        let argument = if self.is_rust { format!("DType::{to:?}") } else { to.to_string() };
        let calls = changed(to).take(4).map(|position| self.call(position, "cast", Some(argument.clone())));
        Some(format!("mend it with {}{}", list(calls), if changed(to).count() > 4 { ", ..." } else { "" }))
    }

    fn shape(&self, position: usize) -> &Shape {
        self.graph.shape(self.args[position])
    }

    fn result_with(&self, change: impl FnOnce(&mut [Type])) -> Option<Type> {
        let mut types: Vec<_> = self.args.iter().map(|&arg| self.graph.ty(arg).clone()).collect();
        change(&mut types);
        infer(self.op, &types.iter().collect::<Vec<_>>()).ok()?.pop()
    }

    /// "`.cast(DType::F64)` on the first operand", or in a formula "`cast(x, f64)`".
    fn call(&self, position: usize, function: &str, argument: Option<String>) -> String {
        let name = self.graph[self.args[position].node].meta.full_name();
        let operand = match (self.args.len(), ["first", "second", "third"].get(position)) {
            (1, _) => "the operand".to_owned(),
            (_, Some(ordinal)) => format!("the {ordinal} operand"),
            (_, None) => format!("operand {}", position + 1),
        };
        match name {
            _ if self.is_rust => format!("`.{function}({})` on {operand}", argument.unwrap_or_default()),
            Some(name) => format!("`{function}({})`", list([name].into_iter().chain(argument))),
            None => format!("`{function}({})` around {operand}", list(["..".to_owned()].into_iter().chain(argument))),
        }
    }
}
