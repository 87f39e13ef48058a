//! A number for each element of a tensor, at compile time.
//!
//! A grid is strided, as NumPy's arrays are. So a view copies nothing, and what is the same along an axis, as most things are
//! along a batch, is stored and computed once.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::data::{Dims, Shape};
use crate::ir::{Cut, Op};

#[derive(Clone)]
pub(super) struct Grid {
    cells: Cells,
    pub shape: Shape,
    strides: SmallVec<[isize; 4]>,
    offset: isize,
}

#[derive(Clone)]
enum Cells {
    /// Each holds its own address.
    Addresses,
    Stored(Rc<[u32]>),
}

impl Grid {
    /// The row-major position of each element.
    pub fn positions(shape: &Shape) -> Self {
        let strides = shape.strides().iter().map(|&stride| stride as isize).collect();
        Self { cells: Cells::Addresses, shape: shape.clone(), strides, offset: 0 }
    }

    pub fn filled(shape: &Shape, number: u32) -> Self {
        Self { offset: number as isize, ..Self::positions(&Shape::default()) }.broadcast(shape)
    }

    /// `numbers` are in row-major order.
    pub fn new(shape: &Shape, numbers: Vec<u32>) -> Self {
        match numbers.first() {
            Some(&first) if numbers.iter().all(|&it| it == first) => Self::filled(shape, first),
            _ => Self { cells: Cells::Stored(numbers.into()), ..Self::positions(shape) },
        }
    }

    /// The only number, if the strides show that there is just one.
    pub fn only(&self) -> Option<u32> {
        (self.varying().size() == 1).then(|| self.cell(self.offset))
    }

    /// The shape, with a length of 1 for each axis along which nothing changes.
    pub fn varying(&self) -> Shape {
        self.shape.iter().zip(&self.strides).map(|(&len, &stride)| if stride == 0 { len.min(1) } else { len }).collect()
    }

    /// The shape along which any of `grids` varies, once they are broadcast to `shape`.
    pub fn jointly_varying<'g>(grids: impl IntoIterator<Item = &'g Self>, shape: &Shape) -> Shape {
        let least: Shape = shape.iter().map(|&len| len.min(1)).collect();
        grids.into_iter().fold(least, |joint, grid| joint.broadcast(&grid.varying()).expect("they broadcast"))
    }

    /// NumPy's broadcast; but an axis along which nothing changes may take any length.
    pub fn broadcast(&self, shape: &Shape) -> Self {
        let own = self.shape.iter().zip(&self.strides).map(|(&len, &stride)| if len == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, shape.rank() - self.shape.rank()).chain(own).collect();
        Self { cells: self.cells.clone(), shape: shape.clone(), strides, offset: self.offset }
    }

    /// The result of a view, whose shape is given.
    pub fn view(&self, op: &Op, shape: &Shape) -> Self {
        let (mut strides, mut offset) = (self.strides.clone(), self.offset);
        match op {
            Op::Reshape(_) => return self.reshape(shape),
            Op::Broadcast(_) => return self.broadcast(shape),
            Op::Transpose(permutation) => strides = permutation.iter().map(|&axis| self.strides[axis]).collect(),
            Op::Window(axis, sliding) => {
                strides[*axis] *= sliding.stride as isize;
                strides.insert(axis + 1, self.strides[*axis] * sliding.dilation as isize);
            }
            Op::Slice(cuts) => {
                strides.clear();
                for (&cut, &stride) in cuts.iter().zip(&self.strides) {
                    let (Cut::At(start) | Cut::Range { start, .. }) = cut;
                    offset += start as isize * stride;
                    if let Cut::Range { step, .. } = cut {
                        strides.push(step * stride);
                    }
                }
            }
            _ => unreachable!("`{}` is not a view", op.name()),
        }
        Self { cells: self.cells.clone(), shape: shape.clone(), strides, offset }
    }

    pub fn reshape(&self, shape: &Shape) -> Self {
        if self.shape.squeezed() == shape.squeezed() {
            let mut long =
                self.shape.iter().zip(&self.strides).filter(|(len, _)| **len != 1).map(|(_, stride)| *stride);
            let strides = shape.iter().map(|&len| if len == 1 { 0 } else { long.next().unwrap_or(0) }).collect();
            return Self { strides, shape: shape.clone(), ..self.clone() };
        }
        self.only().map_or_else(|| Self::new(shape, self.to_vec()), |number| Self::filled(shape, number))
    }

    pub fn slice_axis(&self, axis: usize, cut: Cut) -> Self {
        let lens: &[usize] = if let Cut::Range { len, .. } = cut { &[len] } else { &[] };
        self.view(&Op::slice_axis(&self.shape, axis, cut), &self.shape.splice(axis, lens))
    }

    /// The grid with `indices`, of the shape `among`, in the place of an axis.
    pub fn gather(&self, axis: usize, indices: &[u32], among: &Shape) -> Self {
        let (shape, varying) = (self.shape.splice(axis, among), self.varying());
        if varying[axis] == 1 {
            let row = self.slice_axis(axis, Cut::At(0));
            return row.reshape(&self.shape.splice(axis, &vec![1; among.rank()])).broadcast(&shape);
        }
        let compact = self.broadcast(&varying);
        let [before, after] = [0..axis, axis + 1..varying.rank()].map(|axes| compact.offsets(&axes.collect::<Dims>()));
        let mut numbers = Vec::with_capacity(before.len() * indices.len() * after.len());
        for outer in before {
            for &index in indices {
                let start = self.offset + outer + index as isize * self.strides[axis];
                numbers.extend(after.iter().map(|inner| self.cell(start + inner)));
            }
        }
        Self::new(&varying.splice(axis, among), numbers).broadcast(&shape)
    }

    /// The numbers in row-major order.
    pub fn to_vec(&self) -> Vec<u32> {
        let Some(last) = self.shape.rank().checked_sub(1) else { return vec![self.cell(self.offset)] };
        let (mut numbers, stride) = (Vec::with_capacity(self.shape.size()), self.strides[last]);
        for start in self.offsets(&(0..last).collect::<Dims>()) {
            numbers.extend((0..self.shape[last] as isize).map(|it| self.cell(self.offset + start + it * stride)));
        }
        numbers
    }

    /// How far each index into these axes is from the first, in row-major order.
    pub fn offsets(&self, axes: &[usize]) -> Vec<isize> {
        axes.iter().fold(vec![0], |outer, &axis| {
            let (len, stride) = (self.shape[axis] as isize, self.strides[axis]);
            outer.into_iter().flat_map(|start| (0..len).map(move |it| start + it * stride)).collect()
        })
    }

    /// The number at a sum of [`offsets`](Self::offsets).
    pub fn at(&self, offset: isize) -> u32 {
        self.cell(self.offset + offset)
    }

    fn cell(&self, address: isize) -> u32 {
        match &self.cells {
            Cells::Addresses => address as u32,
            Cells::Stored(numbers) => numbers[address as usize],
        }
    }
}

impl PartialEq for Grid {
    fn eq(&self, other: &Self) -> bool {
        let numbers = |grid: &Self| grid.broadcast(&Self::jointly_varying([self, other], &self.shape)).to_vec();
        self.shape == other.shape && numbers(self) == numbers(other)
    }
}
