//! A [`Product`] in Cranelift: a call of its wide leaf; or tiles of 128-bit vectors, with scalars for the last columns.

use cranelift_codegen::ir::{InstBuilder, Type, Value};
use cranelift_frontend::Variable;

use super::loops::{Emitter, Pointer};
use super::operations::{Order, scalar_type};
use super::vectors::vector_type;
use crate::data::Scalar;
use crate::ir::Binary;
use crate::kernel::{Loop, Operation, Product};

/// With the operands of one term, so many sums fill 16 registers.
const TILE_ROWS: usize = 4;
const TILE_VECTORS: usize = 2;

pub(super) fn translate(f: &mut Emitter<'_>, product: &Product) {
    let starts = product.addresses().map(|address| f.pointer(address));
    #[cfg(target_arch = "x86_64")]
    if let super::target::Vectors::Wide(isa) = f.vectors
        && let Some(leaf) = super::wide::product::compile(product, isa, f.leaves.is_some())
    {
        let mut arguments = Vec::from(starts.map(|Pointer { base, bytes }| f.b.ins().iadd_imm_s(base, bytes)));
        arguments.extend(product.loops().map(|over| f.extent(&over.extent)));
        if let Err(error) = f.call_leaf(&leaf, &arguments) {
            f.error.get_or_insert(error);
        }
        return;
    }
    let lanes = vector_type(product.dtype).lane_count() as usize;
    f.strips(&product.columns.extent, &[TILE_VECTORS * lanes, 1], |f, column, width| {
        let starts = stepped(f, product, starts, &product.columns, column);
        f.strips(&product.rows.extent, &[TILE_ROWS, 1], |f, row, height| {
            let starts = stepped(f, product, starts, &product.rows, row);
            Tile::new(f, product, height, width).translate(f, starts);
        });
    });
}

fn stepped(f: &mut Emitter<'_>, product: &Product, pointers: [Pointer; 3], along: &Loop, index: Value) -> [Pointer; 3] {
    std::array::from_fn(|it| f.stepped(pointers[it], index, product.strides(along)[it]))
}

struct Tile<'k> {
    product: &'k Product,
    /// A vector, or a scalar.
    ty: Type,
    /// For each row, its sums.
    sums: Vec<Vec<Variable>>,
}

impl<'k> Tile<'k> {
    fn new(f: &mut Emitter<'_>, product: &'k Product, height: usize, width: usize) -> Self {
        let ty = if width == 1 { scalar_type(product.dtype) } else { vector_type(product.dtype) };
        let zero = Scalar::new(product.dtype, 0);
        let zero = if width == 1 { f.literal(zero) } else { f.vector_literal(ty, zero) };
        let mut sum = |_| {
            let sum = f.b.declare_var(ty);
            f.b.def_var(sum, zero);
            sum
        };
        let sums = (0..height).map(|_| (0..width / ty.lane_count() as usize).map(&mut sum).collect()).collect();
        Self { product, ty, sums }
    }

    fn translate(&self, f: &mut Emitter<'_>, starts: [Pointer; 3]) {
        let Product { dtype, rows, terms, accumulates, .. } = self.product;
        self.add_terms(f, terms, starts);
        for (sums, row) in self.sums.iter().zip(0..) {
            for (&sum, column) in sums.iter().zip(0..) {
                let cell = starts[2].offset(row * self.product.strides(rows)[2] + column * i64::from(self.ty.bytes()));
                let mut total = f.b.use_var(sum);
                if *accumulates {
                    let so_far = f.load(self.ty, cell, Order::Fixed);
                    total = f.apply(Operation::Binary(Binary::Add), *dtype, *dtype, &[so_far, total]);
                }
                f.store(total, cell);
            }
        }
    }

    fn add_terms(&self, f: &mut Emitter<'_>, loops: &[Loop], pointers: [Pointer; 3]) {
        if let [outer, inner @ ..] = loops {
            return f.strips(&outer.extent, &[1], |f, index, _| {
                let pointers = stepped(f, self.product, pointers, outer, index);
                self.add_terms(f, inner, pointers);
            });
        }
        let ([left, right, _], dtype) = (pointers, self.product.dtype);
        let load = |column| f.load(self.ty, right.offset(column * i64::from(self.ty.bytes())), Order::Fixed);
        let columns: Vec<_> = (0..self.sums[0].len() as i64).map(load).collect();
        for (sums, row) in self.sums.iter().zip(0..) {
            let factor =
                f.load_element(dtype, left.offset(row * self.product.strides(&self.product.rows)[0]), Order::Fixed);
            let factor = if self.ty.is_vector() { f.splat(dtype, self.ty, factor) } else { factor };
            for (&sum, &column) in sums.iter().zip(&columns) {
                let so_far = f.b.use_var(sum);
                let total = f.apply(Operation::MulAdd, dtype, dtype, &[factor, column, so_far]);
                f.b.def_var(sum, total);
            }
        }
    }
}
