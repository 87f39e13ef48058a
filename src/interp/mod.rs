//! What each op means, written for clarity and not for speed: the reference for tests, and the constant folder.

mod control;
mod gamma;
mod library;
pub(crate) mod scalar;
pub(crate) mod threefry;

use std::borrow::Cow;

pub(crate) use self::gamma::MAX_POLYGAMMA_ORDER;
use crate::data::{Array, Dims, Scalar, Shape, Type};
use crate::error::{Result, error};
use crate::ir::{Binary, Builder, Cut, Graph, Op, Output, Over, composite, infer};

/// Evaluates the live nodes of `graph`. The inputs must have the right types.
pub(crate) fn run(graph: &Graph, inputs: &[&Array]) -> Result<Vec<Array>> {
    let uses = graph.use_counts();
    let mut inputs = inputs.iter();
    let mut results: Vec<Vec<Cow<'_, Array>>> = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.iter() {
        results.push(match &node.op {
            Op::Input(_) => inputs.next().map(|&input| Cow::Borrowed(input)).into_iter().collect(),
            _ if uses[id.index()] == 0 => Vec::new(),
            op => {
                let args: Vec<_> =
                    node.args.iter().map(|arg| &*results[arg.node.index()][arg.result as usize]).collect();
                eval(op, &args).map_err(|error| graph.blame(error, id))?.into_iter().map(Cow::Owned).collect()
            }
        });
    }
    Ok(graph.output_values().map(|value| Array::clone(&results[value.node.index()][value.result as usize])).collect())
}

/// Evaluates one op.
pub(crate) fn eval(op: &Op, args: &[&Array]) -> Result<Vec<Array>> {
    let types: Vec<_> = args.iter().map(|arg| arg.ty()).collect();
    let results = || infer(op, &types.iter().collect::<Vec<_>>());
    if let Op::Control(control, bodies) = op {
        return control::control(*control, bodies, args, &results()?);
    }
    if let Some(factorization) = op.factorization() {
        return library::factorize(factorization, args, &results()?);
    }
    let builder = Builder::new();
    let inputs: Vec<_> = types.iter().enumerate().map(|(i, ty)| builder.input(&i.to_string(), ty.clone())).collect();
    match composite::expand(&builder, op, &inputs) {
        Some(results) => {
            run(&builder.finish(results.iter().map(|&value| Output { name: None, value }).collect())?, args)
        }
        None => Ok(vec![primitive(op, args, &results()?[0])?]),
    }
}

fn primitive(op: &Op, args: &[&Array], ty: &Type) -> Result<Array> {
    let tabulate = |element: &dyn Fn(&[usize]) -> Result<Scalar>| {
        Array::collect(ty, ty.shape.indices().map(|index| element(&index)))
    };
    match op {
        Op::Fill(value, _) => tabulate(&|_| Ok(*value)),
        Op::Constant(constant) => Ok(Array::clone(&constant.0)),
        Op::Iota(_) => tabulate(&|i| Ok(Scalar::I64(i[0] as i64))),

        Op::Unary(op) => tabulate(&|i| Ok(scalar::unary(*op, at(args[0], i)))),
        Op::Binary(op) => tabulate(&|i| scalar::binary(*op, at(args[0], i), at(args[1], i))),
        Op::Compare(op) => tabulate(&|i| Ok(Scalar::Bool(scalar::compare(*op, at(args[0], i), at(args[1], i))))),
        Op::Select => tabulate(&|i| Ok(at(args[if at(args[0], i).to() { 1 } else { 2 }], i))),
        Op::Cast(_) | Op::Broadcast(_) => tabulate(&|i| Ok(at(args[0], i))),
        &Op::Check(check) => tabulate(&|i| scalar::checked(at(args[0], i), check)),
        Op::Threefry(dtype) => tabulate(&|i| Ok(threefry::threefry(at(args[0], i).to(), at(args[1], i).to(), *dtype))),

        Op::Reduce(_, over) if over.count(args[0].dims()) == 1 => args[0].clone().reshape(&ty.shape),
        Op::Reduce(op, over) => {
            let (combine, identity) = op.monoid(ty.dtype.for_sums()).expect("composites are expanded");
            reduce(combine, identity, args[0], over)?.cast(ty.dtype).reshape(&ty.shape)
        }
        Op::Cumsum(axis) | Op::Cumprod(axis) => {
            let combine = if let Op::Cumsum(_) = op { Binary::Add } else { Binary::Mul };
            let mut sums = args[0].cast(ty.dtype.for_sums());
            let stride = ty.shape.strides()[*axis];
            for (position, _) in ty.shape.indices().enumerate().filter(|(_, index)| index[*axis] > 0) {
                sums.set(position, scalar::binary(combine, sums.get(position - stride), sums.get(position))?);
            }
            Ok(sums.cast(ty.dtype))
        }

        Op::Reshape(shape) => args[0].clone().reshape(shape),
        Op::Transpose(permutation) => tabulate(&|i| {
            let mut source = Dims::from_slice(i);
            permutation.iter().zip(i).for_each(|(&axis, &position)| source[axis] = position);
            Ok(at(args[0], &source))
        }),
        Op::Slice(cuts) => tabulate(&|i| Ok(at(args[0], &sliced(cuts, i)))),
        Op::Pad(padding) => {
            let cuts: Vec<_> = padding.iter().zip(args[0].dims().iter()).map(|(pad, &len)| pad.interior(len)).collect();
            let mut padded = Array::zeros(ty.dtype, &ty.shape)?;
            for index in args[0].dims().indices() {
                padded.set(position(&ty.shape, &sliced(&cuts, &index)), at(args[0], &index));
            }
            Ok(padded)
        }
        Op::Window(axis, sliding) => tabulate(&|i| {
            let along = i[*axis] * sliding.stride + i[axis + 1] * sliding.dilation;
            Ok(at(args[0], &[&i[..*axis], &[along], &i[axis + 2..]].concat()))
        }),
        Op::Concat(axis) => tabulate(&|i| {
            let (mut index, mut part) = (Dims::from_slice(i), 0);
            while index[*axis] >= args[part].dims()[*axis] {
                index[*axis] -= args[part].dims()[*axis];
                part += 1;
            }
            Ok(at(args[part], &index))
        }),
        Op::Gather(axis) => tabulate(&|i| Ok(at(args[0], &gathered(args[0].dims(), *axis, args[1], i)?))),
        Op::ScatterAdd(axis) => {
            let mut sums = args[0].cast(ty.dtype.for_sums());
            for index in ty.shape.splice(*axis, args[1].dims()).indices() {
                let target = position(&ty.shape, &gathered(&ty.shape, *axis, args[1], &index)?);
                sums.set(target, scalar::binary(Binary::Add, sums.get(target), at(args[2], &index))?);
            }
            Ok(sums.cast(ty.dtype))
        }
        Op::Matmul => matmul(args[0], args[1])?.cast(ty.dtype).reshape(&ty.shape),
        Op::ArgSort => library::argsort(args[0]),
        _ => Err(error!(Internal, "`{}` is not a primitive", op.name())),
    }
}

/// The row-major position of `index` in `shape`, which is broadcast to it.
fn position(shape: &Shape, index: &[usize]) -> usize {
    let index = &index[index.len() - shape.rank()..];
    shape.iter().zip(index).fold(0, |position, (&len, &i)| position * len + if len == 1 { 0 } else { i })
}

/// The element at `index` of `array`, broadcast.
fn at(array: &Array, index: &[usize]) -> Scalar {
    array.get(position(array.dims(), index))
}

/// The index into the operand of a slice, for an index into its result.
fn sliced(cuts: &[Cut], index: &[usize]) -> Dims {
    let mut index = index.iter();
    let source = |cut: &Cut| match *cut {
        Cut::At(position) => position,
        Cut::Range { start, step, .. } => start.wrapping_add_signed(*index.next().unwrap_or(&0) as isize * step),
    };
    cuts.iter().map(source).collect()
}

/// The index into the operand of a gather, for an index into its result.
fn gathered(source: &Shape, axis: usize, indices: &Array, index: &[usize]) -> Result<Dims> {
    let (before, rest) = index.split_at(axis);
    let (among_indices, after) = rest.split_at(indices.dims().rank());
    let chosen = scalar::checked_index(at(indices, among_indices).to(), source[axis])?;
    Ok(before.iter().chain([&chosen]).chain(after).copied().collect())
}

/// Reduces in the dtype of `identity`, and keeps the axes.
fn reduce(combine: Binary, identity: Scalar, x: &Array, over: &Over) -> Result<Array> {
    let ty = Type::new(identity.dtype(), over.kept().result_shape(x.dims()));
    let mut totals = Array::collect(&ty, std::iter::repeat_n(Ok(identity), ty.shape.size()))?;
    for (index, value) in x.dims().indices().zip(x.scalars()) {
        let target = position(&ty.shape, &index);
        totals.set(target, scalar::binary(combine, totals.get(target), value.cast(ty.dtype))?);
    }
    Ok(totals)
}

/// Multiplies in the accumulator's dtype, and keeps the unit axes that stand for vectors.
fn matmul(a: &Array, b: &Array) -> Result<Array> {
    let wide = a.dtype().for_sums();
    let a = a.cast(wide).reshape(if a.dims().rank() == 1 { a.dims().insert(0, 1) } else { a.shape() })?;
    let b = b.cast(wide).reshape(if b.dims().rank() == 1 { b.dims().insert(1, 1) } else { b.shape() })?;
    let ty = &infer(&Op::Matmul, &[&a.ty(), &b.ty()])?[0];
    let (inner, rank) = (a.dims()[a.dims().rank() - 1], ty.shape.rank());
    let element = |index: Dims| {
        let (mut in_a, mut in_b) = (index.clone(), index);
        (0..inner).try_fold(Scalar::new(wide, 0), |sum, k| {
            (in_a[rank - 1], in_b[rank - 2]) = (k, k);
            scalar::binary(Binary::Add, sum, scalar::binary(Binary::Mul, at(&a, &in_a), at(&b, &in_b))?)
        })
    };
    Array::collect(ty, ty.shape.indices().map(element))
}
