//! Values that can be computed but not differentiated. They pass through a custom rule whose result is named after the
//! reason, so that every pass and the text form carry the refusal without knowing of it.

use std::sync::Arc;

use super::{Builder, Control, Expr, Op, Subgraph};
use crate::error::Result;

const PREFIX: &str = "no derivative: ";

impl Builder {
    /// The same `values`, but a derivative that goes through them to one of the `sources` is an error.
    pub fn refuse_derivative<'b>(
        &'b self,
        values: &[Expr<'b>],
        sources: &[Expr<'b>],
        reason: &str,
    ) -> Result<Vec<Expr<'b>>> {
        if !values.iter().any(|value| value.dtype().is_float()) || sources.is_empty() {
            return Ok(values.to_vec());
        }
        let args: Vec<_> = values.iter().chain(sources).map(|arg| arg.value).collect();
        let types = self.types(&args);
        let results = &types[..values.len()];
        let function = Subgraph::build(&types, |_, args| Ok(args[..results.len()].to_vec()))?;
        let mut rule = Subgraph::build(&[&types, results, &types].concat(), |b, _| {
            Ok(results.iter().map(|ty| b.number(ty.dtype, f64::NAN).broadcast_to(&ty.shape).value).collect())
        })?;
        Arc::make_mut(&mut rule.graph).outputs[0].name = Some(format!("{PREFIX}{reason}"));
        let refused = self.control(Control::Custom { args: args.len(), is_reverse: false }, [function, rule], &args)?;
        Ok(refused.into_iter().map(|value| self.expr(value)).collect())
    }
}

impl Op {
    /// Why this op has no derivative, if [`Builder::refuse_derivative`] made it.
    pub fn refusal(&self) -> Option<&str> {
        let Self::Control(Control::Custom { .. }, bodies) = self else { return None };
        bodies[1].graph.outputs.first()?.name.as_ref()?.strip_prefix(PREFIX)
    }
}
