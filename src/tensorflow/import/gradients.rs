//! The nodes whose gradient is not that of the ops which compute their value.

use super::site::Site;
use crate::data::DType;
use crate::error::Result;
use crate::ir::{Binary, Control, Expr, Op, Subgraph, Unary, Values};
use crate::tensorflow::GRADIENT_OVERRIDE;
use crate::tensorflow::proto::Kind;

/// A node's results, with the gradient that `gradient_override_map` or `tf.custom_gradient` gave it. The file holds only
/// the name under which Python knew that gradient.
pub(super) fn overridden(site: &Site<'_>, results: Values) -> Result<Values> {
    let Some(attr) = site.def.attr.get(GRADIENT_OVERRIDE) else { return Ok(results) };
    attr.check_kind(GRADIENT_OVERRIDE, Kind::String)?;
    let name = String::from_utf8_lossy(attr.s.as_deref().unwrap_or_default());
    let ys: Vec<_> = results.iter().map(|&result| site.b.expr(result)).collect();
    let ys = match (&*name, &site.operands[..], &ys[..]) {
        _ if name == site.def.op => ys,
        _ if name.starts_with("CustomGradient-") && is_tensorflows_own(&site.operands) => ys,
        ("StopGradient", ..) => ys.into_iter().map(stopped).collect(),
        ("Identity", &[x], &[y]) if x.dtype().is_float() && x.ty() == y.ty() => vec![straight_through(x, y)?],
        _ => {
            let node = &site.def.name;
            let reason = format!(
                "node `{node}` has the custom gradient `{name}`, whose code is not in the GraphDef; \
                 without `{GRADIENT_OVERRIDE}`, its ops would be differentiated"
            );
            site.b.refuse_derivative(&ys, &site.operands, &reason)?
        }
    };
    Ok(ys.into_iter().map(|y| y.value).collect())
}

/// Whether `tf.custom_gradient` was applied by `tf.tanh`, which does so for `f64`, or by `tf.nn.silu`. Their gradients
/// are the true ones. The operands are the function's result and then its arguments.
fn is_tensorflows_own<'a>(operands: &[Expr<'a>]) -> bool {
    let cofactor = |product: Expr<'a>, factor: Expr<'_>| {
        let (op, factors) = product.definition();
        (op == Op::Binary(Binary::Mul) && factors[0].value == factor.value).then(|| factors[1])
    };
    let (x, argument) = match *operands {
        [y, x] if x.dtype() == DType::F64 => (x, y.operand_of(Unary::Tanh)),
        // This is `x * sigmoid(beta * x)`.
        [y, x, beta] => (x, cofactor(y, x).and_then(|gate| cofactor(gate.operand_of(Unary::Sigmoid)?, beta))),
        _ => return false,
    };
    argument.is_some_and(|argument| argument.value == x.value)
}

/// The value of `y` with the derivative of `x`, which has the same type.
pub(super) fn straight_through<'a>(x: Expr<'a>, y: Expr<'a>) -> Result<Expr<'a>> {
    // An export keeps the function and drops the rule. So the function has this derivative too, where `x` is finite.
    let function = subgraph(&[x, y], |[x, y]| Ok(vec![y - x.is_finite().select(stopped(x) - x, 0.0)]))?;
    let rule = subgraph(&[x, y, y, x], |[_, _, _, dx]| Ok(vec![dx]))?;
    let op = Op::Control(Control::Custom { args: 1, is_reverse: false }, vec![function, rule]);
    Ok(x.builder.apply(op, &[x, stopped(y)]))
}

fn stopped(x: Expr<'_>) -> Expr<'_> {
    x.apply(Op::Unary(Unary::StopGradient))
}

/// The graph that `results` makes of inputs with the types of `like`.
pub(super) fn subgraph<const N: usize>(
    like: &[Expr<'_>; N],
    results: impl for<'b> FnOnce([Expr<'b>; N]) -> Result<Vec<Expr<'b>>>,
) -> Result<Subgraph> {
    Subgraph::build(&like.map(Expr::ty), |b, inputs| {
        Ok(results(std::array::from_fn(|position| b.expr(inputs[position])))?.iter().map(|it| it.value).collect())
    })
}
