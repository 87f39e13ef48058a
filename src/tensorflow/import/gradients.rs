//! The nodes whose gradient is not that of the ops which compute their value.

use super::site::Site;
use crate::error::Result;
use crate::ir::{Control, Expr, Op, Subgraph, Unary, Values};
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
        ("StopGradient", ..) => ys.into_iter().map(stopped).collect(),
        ("Identity", &[x], &[y]) if x.dtype().is_float() && x.ty() == y.ty() => vec![straight_through(x, y)?],
        _ => {
            let node = &site.def.name;
            let reason = format!("node `{node}` has the custom gradient `{name}`, whose code is not in the GraphDef");
            site.b.refuse_derivative(&ys, &site.operands, &reason)?
        }
    };
    Ok(ys.into_iter().map(|y| y.value).collect())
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
