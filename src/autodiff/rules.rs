//! The derivative of each op, written once: the tangent of its result `y`, given its operands and their tangents.

use std::f64::consts::PI;

use smallvec::smallvec;

use super::tape::{Linear, Tangent};
use crate::ir::{Binary, Builder, Cut, Expr, Linalg, Op, Over, Reduction, Unary, Value, Values};

/// An operand and its tangent.
type Dual<'a> = (Expr<'a>, Tangent<'a>);

/// The tangent of `y`, or `None` for an op that is differentiated through its expansion.
pub(super) fn tangent<'a>(op: &Op, operands: &[Dual<'a>], y: Expr<'a>) -> Option<Tangent<'a>> {
    let (x, dx) = operands[0];
    Some(match *op {
        Op::Unary(op) => unary(op, x, dx, y),
        Op::Binary(op) => binary(op, operands[0], operands[1], y),
        Op::Powi(0) => dx.zero(),
        Op::Powi(i32::MIN) => dx * (f64::from(i32::MIN) * y / x),
        Op::Powi(n) => dx * (f64::from(n) * x.powi(n - 1)),
        Op::Select => operands[1].1.only_where(x) + operands[2].1.only_where(!x),

        Op::Reduce(op, ref over) => return reduction(op, over, x, dx, y),
        Op::Softmax(ref axes) => (dx - (dx * y).sum(&Over::keeping(axes))) * y,
        Op::LogSoftmax(ref axes) => dx - (dx * x.apply(Op::Softmax(axes.clone()))).sum(&Over::keeping(axes)),

        Op::Cast(_) | Op::Cumsum(_) | Op::Pad(_) => dx.apply(op.clone()),
        Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast(_) | Op::Slice(_) => dx.apply(op.clone()),
        Op::Concat(axis) => Tangent::concat(axis, operands, y),
        Op::Gather(axis) => dx.through(y, |source| Linear::Gather { source, axis, indices: operands[1].0 }),
        Op::ScatterAdd(axis) => {
            let indices = operands[1].0;
            let updates = operands[2].1.broadcast_to(&y.shape().splice(axis, &indices.shape()));
            dx + updates.through(y, |updates| Linear::Scatter { updates, axis, indices })
        }
        Op::Matmul => {
            let (w, dw) = operands[1];
            dx.through(y, |dx| Linear::MatmulLeft(dx, w)) + dw.through(y, |dw| Linear::MatmulRight(x, dw))
        }
        Op::Linalg(op) => linalg(op, operands, y),

        Op::Clip | Op::Stack(_) | Op::Unstack(_) | Op::Call(_) => return None,
        Op::Control(..) => unreachable!("it has a place of its own on the tape"),
        Op::Compare(_) | Op::OneHot(..) | Op::TripCount(_) => dx.zero(),
        Op::Input(_) | Op::Fill(..) | Op::Constant(_) | Op::Iota(_) | Op::Arange { .. } | Op::Eye(..) => dx.zero(),
    })
}

fn unary<'a>(op: Unary, x: Expr<'a>, dx: Tangent<'a>, y: Expr<'a>) -> Tangent<'a> {
    use Unary::*;
    match op {
        Identity => dx,
        StopGradient | Singular | Not | Sign | Floor | Ceil | Round => dx.zero(),
        Neg => -dx,
        Abs => dx * x.sign(),
        Relu => dx.only_where(or_nan(x.gt(0.0), x)),
        Sqrt => dx / (2.0 * y),
        Rsqrt => dx * (y.powi(3) / -2.0),
        Exp => dx * y,
        Expm1 => dx * x.exp(),
        Log => dx / x,
        Log1p => dx / (1.0 + x),
        Sin => dx * x.cos(),
        Cos => -(dx * x.sin()),
        Tan => dx * (1.0 + y.square()),
        Asin => dx / ((1.0 - x) * (1.0 + x)).sqrt(),
        Acos => -dx / ((1.0 - x) * (1.0 + x)).sqrt(),
        Atan => dx / (1.0 + x.square()),
        Sinh => dx * x.cosh(),
        Cosh => dx * x.sinh(),
        Tanh => dx * (1.0 - y.square()),
        Erf => dx * (2.0 / x.number(PI).sqrt() * (-x.square()).exp()),
        Erfc => -unary(Erf, x, dx, y),
        Lgamma => dx * x.apply(Op::Unary(Digamma)),
        Digamma => dx * x.number(1.0).polygamma(x),
        Sigmoid => dx * (y * (-x).sigmoid()),
        Softplus => dx * x.sigmoid(),
    }
}

fn binary<'a>(op: Binary, (a, da): Dual<'a>, (b, db): Dual<'a>, y: Expr<'a>) -> Tangent<'a> {
    use Binary::*;
    match op {
        Add => da + db,
        Sub => da - db,
        Mul => da * b + db * a,
        // `y/b` stays in range where `a/b^2` does not.
        Div => da / b - db * (y / b),
        Rem => da - db * ((a - y) / b).round(),
        Pow => power_by_base(a, da, b) + (db * (y * a.log())).except_at(a.eq(0.0) & b.gt(0.0)),
        Atan2 => {
            // Any constant scale cancels. This one keeps the squares in range.
            let larger = a.abs().maximum(b.abs()).apply(Op::Unary(Unary::StopGradient));
            let scale = larger.lt(f64::INFINITY).singular().select(larger, 1.0);
            let (a, b) = (a / scale, b / scale);
            (da * b - db * a) / (a.square() + b.square()) / scale
        }
        Polygamma => db * (a + 1.0).polygamma(b),
        Maximum => (da.only_where(or_nan(a.ge(b), a)) + db.only_where(or_nan(a.le(b), b))) * tie_share(a, b),
        Minimum => (da.only_where(or_nan(a.le(b), a)) + db.only_where(or_nan(a.ge(b), b))) * tie_share(a, b),
        And | Or | Xor => da.zero(),
    }
}

fn reduction<'a>(op: Reduction, over: &Over, x: Expr<'a>, dx: Tangent<'a>, y: Expr<'a>) -> Option<Tangent<'a>> {
    use Reduction::*;
    Some(match op {
        Sum => dx.sum(over),
        Max | Min => {
            let taken = or_nan(x.eq(y.restore_axes(over, x.rank())), x);
            dx.only_where(taken).sum(over) / taken.cast(x.dtype()).sum(over)
        }
        LogSumExp => {
            let no_path = y.restore_axes(over, x.rank()).eq(f64::NEG_INFINITY);
            (dx * x.apply(Op::Softmax(over.axes.clone()))).except_at(no_path).sum(over)
        }
        Norm => {
            let y = y.restore_axes(over, x.rank());
            (dx * (x / y)).except_at(y.eq(0.0)).sum(over)
        }
        ArgMax | ArgMin => dx.zero(),
        Mean | Prod => return None,
    })
}

/// `x` is also the branch taken where it is NaN, since a NaN passes through.
fn or_nan<'a>(taken: Expr<'a>, x: Expr<'a>) -> Expr<'a> {
    taken | x.ne(x).singular()
}

fn tie_share<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    a.eq(b).select(a.number(0.5), 1.0)
}

fn power_by_base<'a>(base: Expr<'a>, tangent: Tangent<'a>, exponent: Expr<'a>) -> Tangent<'a> {
    match exponent.fixed_literal().and_then(|exponent| exponent.as_i32()) {
        Some(0) => tangent.zero(),
        Some(n) if n > i32::MIN => tangent * (exponent * base.powi(n - 1)),
        _ => (tangent * (exponent * base.pow(exponent - 1.0))).except_at(base.eq(0.0) & exponent.eq(0.0)),
    }
}

fn linalg<'a>(op: Linalg, operands: &[Dual<'a>], y: Expr<'a>) -> Tangent<'a> {
    let (a, da) = operands[0];
    let solved = |op, matrix, tangent: Tangent<'a>| tangent.through(y, |slot| Linear::Solve(op, matrix, slot));
    match op {
        Linalg::Solve | Linalg::SolveLower | Linalg::SolveUpper => {
            let da = match op {
                Linalg::SolveLower => da.only_where(a.column_minus_row().le(0.0)),
                Linalg::SolveUpper => da.only_where(a.column_minus_row().ge(0.0)),
                _ => da,
            };
            solved(op, a, operands[1].1 - da.through(y, |da| Linear::MatmulLeft(da, y)))
        }
        // `l` times the lower half of `l⁻¹ da l⁻ᵀ`, with the symmetric part of `da`.
        Linalg::Cholesky => {
            let left = solved(Linalg::SolveLower, y, (da + da.matrix_transpose()) * a.number(0.5));
            let (both, offset) = (solved(Linalg::SolveLower, y, left.matrix_transpose()), a.column_minus_row());
            let half = offset.lt(0.0).select(a.number(1.0), offset.eq(0.0).select(a.number(0.5), 0.0));
            (both * half).through(y, |lower| Linear::MatmulRight(y, lower))
        }
        Linalg::LogDet => {
            let identity = a.column_minus_row().eq(0.0).cast(a.dtype()).broadcast_to(&a.shape());
            let inverse = a.builder.apply(Op::Linalg(Linalg::Solve), &[a.matrix_transpose(), identity]);
            (da * inverse).sum(&Over { axes: (a.rank() - 2..a.rank()).collect(), keep: false })
        }
    }
}

/// Another way to compute a primitive that has no rule: a product becomes a tree of multiplications, whose derivatives
/// of every order need no division and so are right where elements are zero.
pub(super) fn differentiable_form(b: &Builder, op: &Op, args: &[Value]) -> Option<Values> {
    let Op::Reduce(Reduction::Prod, over) = op else { return None };
    let mut x = b.expr(args[0]);
    let result = over.result_shape(&x.shape());
    if over.count(&x.shape()) == 0 {
        return Some(smallvec![x.number(1.0).broadcast_to(&result).value]);
    }
    for &axis in &over.axes {
        while let len @ 2.. = x.shape()[axis] {
            let part = |start, len| x.slice_axis(axis, Cut::span(start, len));
            let pairs = part(0, len / 2) * part(len / 2, len / 2);
            x = if len % 2 == 0 { pairs } else { b.apply(Op::Concat(axis), &[pairs, part(len - 1, 1)]) };
        }
    }
    Some(smallvec![x.reshape(&result).value])
}
