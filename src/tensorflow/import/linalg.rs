//! Products and factorisations of matrices.

use super::gradients::straight_through;
use super::site::{Site, ops};
use crate::data::DType;
use crate::error::{Result, ensure, error};
use crate::ir::{Expr, Linalg, Op, einsum, resolve};
use crate::tensorflow::proto;

ops! {
    "MatMul" => |site, &[x, y]| matrices(site, x, "transpose_a")?.matmul(matrices(site, y, "transpose_b")?),
    "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => |site, &[x, y]| {
        let dtype = site.attr("Tout", |attr| attr.r#type).map_or(Ok(x.dtype()), proto::dtype)?;
        matrices(site, x.cast(dtype), "adj_x")?.matmul(matrices(site, y.cast(dtype), "adj_y")?)
    },
    "Einsum" => |site, operands| {
        einsum(&site.text("equation").ok_or_else(|| error!(Parse, "the equation is missing"))?, operands)?
    },
    "Cross" => |_, &[x, y]| x.cross(y)?,
    "MatrixDiagV3" => |site, &[diagonal, offset, rows, columns, padding]| {
        let len = diagonal.shape()[resolve::axis(-1, diagonal.rank())?];
        let is_square = [site.integer(rows)?, site.integer(columns)?].iter().all(|&side| side < 0 || side == len as i64);
        ensure!(is_square && site.integers(offset)? == [0], Argument, "only the main diagonal of a square is supported");
        site.b.apply(Op::Eye(DType::Bool, len), &[]).select(diagonal.expand_dims(diagonal.rank()), padding)
    },
    "MatrixDiagPartV3" => |site, &[x, offset, _]| {
        ensure!(site.integers(offset)? == [0], Argument, "only the main diagonal is supported");
        x.diagonal()?
    },
    "MatrixSetDiagV3" => |site, &[x, diagonal, offset]| {
        ensure!(site.integers(offset)? == [0], Argument, "only the main diagonal is supported");
        let ([rows, columns], old) = (x.matrix_lens()?, x.diagonal()?);
        ensure!(diagonal.ty() == old.ty(), Shape, "the diagonal must be {}, not {}", old.ty(), diagonal.ty());
        x.column_minus_row().eq(0.0).select(diagonal.expand_dims(old.rank() - usize::from(rows > columns)), x)
    },
    "MatrixBandPart" => |site, &[x, below, above]| {
        let (widths, offset) = ([site.integer(below)?, site.integer(above)?], x.matrix_lens().map(|_| x.column_minus_row())?);
        // A negative width is no limit.
        let [below, above] = widths.map(|width| if width < 0 { i64::from(u32::MAX) } else { width } as f64);
        (offset.ge(-below) & offset.le(above)).select(x, 0.0)
    },

    "MatrixSolve" => |site, &[a, b]| matrices(site, a, "adjoint")?.solve(Linalg::Solve, b)?,
    "MatrixTriangularSolve" => |site, &[a, b]| {
        let is_lower = site.flag("lower") != site.flag("adjoint");
        matrices(site, a, "adjoint")?.solve(if is_lower { Linalg::SolveLower } else { Linalg::SolveUpper }, b)?
    },
    "MatrixInverse" => |site, &[a]| matrices(site, a, "adjoint")?.inverse()?,
    // TensorFlow reads only the lower half, but its gradient is symmetric.
    "Cholesky" => |site, &[a]| {
        site.checked(Op::Linalg(Linalg::Cholesky), &[a])?;
        let mirrored = a.column_minus_row().le(0.0).select(a, a.matrix_transpose());
        straight_through(a, mirrored)?.apply(Op::Linalg(Linalg::Cholesky))
    },
    "LogMatrixDeterminant" => |_, &[a]| [Linalg::DetSign, Linalg::LogAbsDet].map(|op| a.apply(Op::Linalg(op))).to_vec(),
    "MatrixDeterminant" => |_, &[a]| a.apply(Op::Linalg(Linalg::Det)),
}

/// An operand of a product, transposed if the flag says so.
fn matrices<'a>(site: &Site<'a>, x: Expr<'a>, flag: &str) -> Result<Expr<'a>> {
    ensure!(x.rank() >= 2, Shape, "needs matrices, not {}", x.ty());
    Ok(if site.flag(flag) { x.matrix_transpose() } else { x })
}
