//! What each op makes of the sets of its operands.

use std::sync::Arc;

use super::sets::{EMPTY, Set, Sets, ZERO};
use super::{Analysis, Known};
use crate::data::{Array, Dims, Scalar, Shape, Type};
use crate::error::Result;
use crate::interp;
use crate::ir::{Binary, Cut, Graph, Linalg, Node, Op, Origin, Over, Padding, Reduction, Subgraph, Unary, composite};
use crate::sparse::check_size;
use crate::sparse::grid::Grid;
use crate::sparse::moves::destinations;
use crate::sparse::pattern::by_key;

impl Analysis {
    pub(super) fn node(&mut self, graph: &Graph, node: &Node, operands: &[Known]) -> Result<Vec<Known>> {
        let shape = &node.ty().shape;
        if node.is_input() {
            return Ok(vec![Known::nothing(shape)]);
        }
        check_size(self.sets.size() / 4)?;
        if !node.op.is_view() && !matches!(node.op, Op::Window(..)) {
            node.types.iter().try_for_each(|ty| check_size(ty.shape.size()))?;
        }
        // The argument of a `grad` is an alias, and the zeros of a constant that it stands for have derivatives too.
        if node.op == Op::Unary(Unary::Identity) && node.meta.origin == Origin::User && node.ty().dtype.is_float() {
            return Ok(vec![Known::varying(not_zero(&operands[0].sets))]);
        }
        if let Some(array) = evaluated(node, operands) {
            return Ok(vec![Known::constant(array, shape)]);
        }
        let grids: Vec<_> = operands.iter().map(|it| &it.sets).collect();
        let sets = match node.op {
            Op::Control(control, ref bodies) => return self.control(control, bodies, operands, &node.types),
            Op::Decompose(_) => return Ok(node.types.iter().map(|ty| self.mixed(grids[0], &ty.shape)).collect()),
            _ if node.op.is_pointwise() => self.pointwise(graph, node, operands),
            Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast(_) | Op::Slice(_) | Op::Window(..) => {
                grids[0].view(&node.op, shape)
            }
            Op::Pad(_) | Op::Concat(_) | Op::Stack(_) => self.side_by_side(&node.op, &grids, shape),
            Op::Gather(axis) => self.gather(axis, grids[0], &operands[1], shape),
            Op::ScatterAdd(axis) => self.scatter(axis, operands, shape),
            _ if !node.ty().dtype.is_float() && node.types.len() == 1 => Grid::filled(shape, EMPTY),
            Op::Reduce(Reduction::Sum | Reduction::Mean, ref over) => self.sum(grids[0], &over.axes).reshape(shape),
            Op::Reduce(_, ref over) => not_zero(&self.sum(grids[0], &over.axes)).reshape(shape),
            Op::Contract(ref over) => self.contract([grids[0], grids[1]], &over.axes).reshape(shape),
            Op::Matmul => self.matmul(grids[0], grids[1]).reshape(shape),
            Op::Cumsum(axis) | Op::Cumprod(axis) => self.running(grids[0], axis),
            Op::Linalg(op) => self.linalg(op, &grids, shape),
            _ => {
                let types: Vec<_> = node.args.iter().map(|&arg| graph.ty(arg).clone()).collect();
                let definition = Subgraph::build(&types, |b, args| {
                    Ok(composite::expand(b, &node.op, args).expect("every primitive has a rule").into_vec())
                })?;
                return self.run(&definition.graph, operands);
            }
        };
        Ok(vec![Known::varying(sets)])
    }

    fn pointwise(&mut self, graph: &Graph, node: &Node, operands: &[Known]) -> Grid {
        let (shape, x, is_float) = (&node.ty().shape, &operands[0].sets, node.ty().dtype.is_float());
        let sets = match (&node.op, operands) {
            (Op::Binary(Binary::Mul | Binary::And), [_, y]) => self.zip(x, &y.sets, shape, Sets::product),
            (Op::Binary(Binary::Div), [_, y]) => self.zip(x, &not_zero(&y.sets), shape, Sets::product),
            (Op::Binary(Binary::Add | Binary::Sub | Binary::Or), [_, y]) => self.union(x, &y.sets, shape),
            (Op::Select, [condition, if_true, if_false]) => {
                let otherwise = match condition.constant {
                    Some(_) => mapped(x, |set| if set == ZERO { EMPTY } else { ZERO }),
                    None => Grid::filled(shape, EMPTY),
                };
                let [a, b] =
                    [(x, if_true), (&otherwise, if_false)].map(|(is, it)| self.zip(is, &it.sets, shape, Sets::product));
                self.union(&a, &b, shape)
            }
            (op, [_]) if x.only() == Some(EMPTY) || keeps_zero(op, graph.ty(node.args[0])) => x.clone(),
            _ => operands.iter().fold(Grid::filled(shape, EMPTY), |all, it| self.union(&all, &it.sets, shape)),
        };
        // Only floats have derivatives.
        if is_float { sets } else { mapped(&sets, |set| set.min(EMPTY)) }
    }

    pub(super) fn union(&mut self, a: &Grid, b: &Grid, shape: &Shape) -> Grid {
        self.zip(a, b, shape, Sets::union)
    }

    /// `combine` is a union or a product, element by element.
    fn zip(&mut self, a: &Grid, b: &Grid, shape: &Shape, combine: fn(&mut Sets, Set, Set) -> Set) -> Grid {
        for (this, other) in [(a, b), (b, a)] {
            let is_neutral =
                |set| set <= EMPTY && [ZERO, EMPTY].iter().all(|&it| combine(&mut self.sets, set, it) == it);
            if this.only().is_some_and(is_neutral) {
                return other.broadcast(shape);
            }
        }
        let varying = Grid::jointly_varying([a, b], shape);
        let [a, b] = [a, b].map(|grid| grid.broadcast(&varying).to_vec());
        Grid::new(&varying, a.into_iter().zip(b).map(|(a, b)| combine(&mut self.sets, a, b)).collect()).broadcast(shape)
    }

    /// A pad, a concatenation or a stack.
    pub(super) fn side_by_side(&mut self, op: &Op, parts: &[&Grid], shape: &Shape) -> Grid {
        if let Op::Stack(axis) = *op {
            let parts: Vec<_> = parts.iter().map(|part| part.reshape(&part.shape.insert(axis, 1))).collect();
            return self.side_by_side(&Op::Concat(axis), &Vec::from_iter(&parts), shape);
        }
        let varying: Vec<_> = parts.iter().map(|part| part.varying()).collect();
        let matters = |axis: usize| {
            let is_along =
                matches!(op, Op::Pad(padding) if padding[axis] != Padding::default()) || *op == Op::Concat(axis);
            is_along || varying.iter().any(|it| it[axis] != 1)
        };
        let matters: Vec<_> = (0..shape.rank()).map(matters).collect();
        let short =
            |shape: &Shape| shape.iter().zip(&matters).map(|(&len, &matters)| if matters { len } else { 1 }).collect();
        let (shapes, result): (Vec<Shape>, Shape) = (parts.iter().map(|it| short(&it.shape)).collect(), short(shape));
        let mut sets = vec![ZERO; result.size()];
        for (part, places) in parts.iter().zip(destinations(op, &shapes, &result, None).expect("it pushes")) {
            let pairs = places.to_vec().into_iter().zip(part.broadcast(&places.shape).to_vec());
            pairs.for_each(|(place, set)| sets[place as usize] = set);
        }
        Grid::new(&result, sets).broadcast(shape)
    }

    /// An index that is not known, or that would make the call fail, may be any.
    fn gather(&mut self, axis: usize, table: &Grid, indices: &Known, shape: &Shape) -> Grid {
        match indices.indices(table.shape[axis]) {
            Ok(Some(known)) => table.gather(axis, &known.positions, &known.shape),
            _ => {
                let units = vec![1; indices.sets.shape.rank()];
                self.any_of(table, &[axis]).reshape(&table.shape.splice(axis, &units)).broadcast(shape)
            }
        }
    }

    fn scatter(&mut self, axis: usize, operands: &[Known], shape: &Shape) -> Grid {
        let among = &operands[1].sets.shape;
        let updates = operands[2].sets.broadcast(&shape.splice(axis, among));
        let added = match operands[1].indices(shape[axis]) {
            Ok(Some(known)) => {
                let places = Grid::positions(shape).gather(axis, &known.positions, among).to_vec();
                let updates = updates.to_vec();
                let (starts, terms) =
                    by_key(shape.size(), places.iter().map(|&it| it as usize).zip(updates.iter().copied()));
                Grid::new(
                    shape,
                    starts.windows(2).map(|it| self.sets.union_of(&mut terms[it[0]..it[1]].to_vec())).collect(),
                )
            }
            _ => self.any_of(&updates, &Dims::from_iter(axis..axis + among.rank())).reshape(&shape.splice(axis, &[1])),
        };
        self.union(&operands[0].sets, &added, shape)
    }

    /// An element that indices pick along these axes during a call.
    fn any_of(&mut self, x: &Grid, axes: &[usize]) -> Grid {
        let all = self.sum(x, axes);
        self.has_met_unknown_indices |= mapped(&all, |set| set.saturating_sub(EMPTY)).only() != Some(0);
        all
    }

    /// The result keeps the axes.
    fn sum(&mut self, x: &Grid, axes: &[usize]) -> Grid {
        self.contract([x, &Known::nothing(&Shape::default()).sets], axes)
    }

    /// The sum of a product of two grids that broadcast. The result keeps the axes.
    fn contract(&mut self, factors: [&Grid; 2], axes: &[usize]) -> Grid {
        let shape = factors[0].shape.broadcast(&factors[1].shape).expect("they broadcast");
        let (varying, over) = (Grid::jointly_varying(factors, &shape), Over::keeping(axes));
        let kept: Dims = (0..shape.rank()).filter(|axis| !axes.contains(axis)).collect();
        let [a, b] = factors.map(|grid| grid.broadcast(&varying));
        let pairs = |axes: &[usize]| a.offsets(axes).into_iter().zip(b.offsets(axes));
        let (inner, mut terms): (Vec<_>, _) = (pairs(axes).collect(), Vec::new());
        let total = |(in_a, in_b)| {
            terms.clear();
            terms.extend(
                inner.iter().map(|&(i, j)| self.sets.product(a.at(in_a + i), b.at(in_b + j))).filter(|&it| it != ZERO),
            );
            self.sets.union_of(&mut terms)
        };
        Grid::new(&over.result_shape(&varying), pairs(&kept).map(total).collect()).broadcast(&over.result_shape(&shape))
    }

    fn matmul(&mut self, left: &Grid, right: &Grid) -> Grid {
        let expanded = |x: &Grid, axis: usize| x.reshape(&x.shape.insert(axis, 1));
        let left = if left.shape.rank() == 1 { expanded(left, 0) } else { left.clone() };
        let right = if right.shape.rank() == 1 { expanded(right, 1) } else { right.clone() };
        let ranks = [left.shape.rank(), right.shape.rank()];
        self.contract([&expanded(&left, ranks[0]), &expanded(&right, ranks[1] - 2)], &[ranks[0].max(ranks[1]) - 1])
    }

    /// Each element with those before it along an axis.
    fn running(&mut self, x: &Grid, axis: usize) -> Grid {
        let varying = x.varying();
        let (mut sets, stride) = (x.broadcast(&varying).to_vec(), varying.strides()[axis]);
        for position in (0..sets.len()).filter(|it| it / stride % varying[axis] > 0) {
            sets[position] = self.sets.union(sets[position - stride], sets[position]);
        }
        Grid::new(&varying, sets).broadcast(&x.shape)
    }

    /// A solution's columns do not mix, and a triangular matrix mixes its rows in one direction only.
    fn linalg(&mut self, op: Linalg, operands: &[&Grid], shape: &Shape) -> Grid {
        let of_matrix = self.mixed(operands[0], shape).sets;
        let Some(&sides) = operands.get(1) else { return of_matrix };
        let (rows, len) = (shape.rank() - 2, shape[shape.rank() - 2]);
        let reversed = |x: &Grid| x.slice_axis(rows, Cut::strided(len.saturating_sub(1), len, -1));
        let of_sides = match op {
            Linalg::SolveLower => self.running(sides, rows),
            Linalg::SolveUpper => reversed(&self.running(&reversed(sides), rows)),
            _ => self.sum(sides, &[rows]),
        };
        self.zip(&of_matrix, &of_sides, shape, Sets::product)
    }

    /// A result of this shape, each of whose elements depends on the whole of one of a batch of matrices.
    fn mixed(&mut self, matrices: &Grid, shape: &Shape) -> Known {
        let batch = matrices.shape.rank() - 2;
        let lens: Shape = (0..shape.rank()).map(|axis| if axis < batch { shape[axis] } else { 1 }).collect();
        Known::varying(not_zero(&self.sum(matrices, &[batch, batch + 1])).reshape(&lens).broadcast(shape))
    }
}

fn mapped(grid: &Grid, map: impl Fn(Set) -> Set) -> Grid {
    let varying = grid.varying();
    Grid::new(&varying, grid.broadcast(&varying).to_vec().into_iter().map(map).collect()).broadcast(&grid.shape)
}

fn not_zero(grid: &Grid) -> Grid {
    mapped(grid, |set| set.max(EMPTY))
}

fn keeps_zero(op: &Op, operand: &Type) -> bool {
    let zero = Array::zeros(operand.dtype, []);
    zero.and_then(|zero| interp::eval(op, &[&zero])).is_ok_and(|results| results[0].get(0).is(0.0))
}

/// The result of an op on constants, in an array that broadcasts to its shape, unless that would take long.
fn evaluated(node: &Node, operands: &[Known]) -> Option<Arc<Array>> {
    let arrays: Vec<_> = operands.iter().map(|it| it.constant.as_ref()).collect::<Option<_>>()?;
    let eval = |op: &Op, args: &[&Array]| interp::eval(op, args).ok()?.pop().map(Arc::new);
    match &node.op {
        Op::Constant(constant) => Some(Arc::clone(&constant.0)),
        &Op::Fill(value, _) => scalar(value),
        Op::Matmul | Op::Contract(_) | Op::Conv(_) | Op::Window(..) | Op::Linalg(_) | Op::Decompose(_) => None,
        op if !op.subgraphs().is_empty() || node.types.len() > 1 => None,
        Op::Broadcast(_) => Some(Arc::clone(arrays[0])),
        op if op.is_view() && arrays[0].dims().size() == 1 => scalar(arrays[0].get(0)),
        op if op.is_pointwise() => eval(op, &arrays.iter().map(|it| &***it).collect::<Vec<_>>()),
        op => {
            let whole = |(array, known): (&Arc<Array>, &Known)| match *array.dims() == known.sets.shape {
                true => Some(Arc::clone(array)),
                false => eval(&Op::Broadcast(known.sets.shape.clone()), &[array]),
            };
            let wholes: Vec<_> = arrays.into_iter().zip(operands).map(whole).collect::<Option<_>>()?;
            eval(op, &wholes.iter().map(|it| &**it).collect::<Vec<_>>())
        }
    }
}

fn scalar(value: Scalar) -> Option<Arc<Array>> {
    Array::collect(&Type::new(value.dtype(), []), [Ok(value)]).ok().map(Arc::new)
}
