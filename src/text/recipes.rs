//! The functions that are made of several ops, as they are in a trace: of matrices, of order and of chance.

use super::calls::Bound;
use super::lower::Lowering;
use super::syntax::{Name, Syntax};
use crate::data::{DType, Scalar};
use crate::error::Result;
use crate::ir::{Compare, Linalg, Value, Values, einsum, resolve};

impl<'t> Lowering<'_, 't> {
    /// The results of the function of this name, if it is one of these.
    pub(super) fn recipe(&mut self, name: &str, args: &Bound<'_, 't>, hint: DType) -> Option<Result<Values>> {
        let results = match name {
            "solve" | "solve_lower" | "solve_upper" | "outer" | "cross" | "diag" | "diagonal" | "tril" | "triu"
            | "einsum" | "dot" | "trace" | "inv" | "lstsq" => self.of_matrices(name, args, hint).map(|it| vec![it]),
            "sort" | "argsort" | "top_k" | "take_along_axis" | "dynamic_slice" => self.of_order(name, args, hint),
            _ if name.starts_with("random_") => self.of_chance(name, args, hint).map(|it| vec![it]),
            _ => return None,
        };
        Some(self.b.take_failure().and(results).map(Values::from))
    }

    fn of_matrices(&mut self, name: &str, args: &Bound<'_, 't>, hint: DType) -> Result<Value> {
        let nodes: Vec<_> = match name {
            "einsum" => self.list(&args[1])?,
            "tril" | "triu" => vec![&args[0]],
            _ => args.given(),
        };
        let x: Vec<_> = self.operands(&nodes, hint)?.into_iter().map(|value| self.b.expr(value)).collect();
        let offset = || args.get(1).map_or(Ok(0), |node| self.scalar(node, DType::I32).map(Scalar::to));
        let result = match (name, &args[0].kind) {
            ("einsum", Syntax::Name(Name::Given(subscripts))) => einsum(subscripts, &x),
            ("einsum", _) => Err(self.source.error(args[0].span, "expected subscripts in quotes")),
            ("outer", _) => Ok(x[0].outer(x[1])),
            ("dot", _) => Ok(x[0].dot(x[1])),
            ("trace", _) => x[0].trace(),
            ("inv", _) => x[0].inverse(),
            ("lstsq", _) => x[0].least_squares(x[1]),
            ("cross", _) => x[0].cross(x[1]),
            ("diag", _) => x[0].diag(),
            ("diagonal", _) => x[0].diagonal(),
            ("tril", _) => x[0].triangle(Compare::LessEqual, offset()?),
            ("triu", _) => x[0].triangle(Compare::GreaterEqual, offset()?),
            _ => x[0].solve(Linalg::from_name(name).expect("the others solve"), x[1]),
        };
        Ok(result?.value)
    }

    fn of_order(&mut self, name: &str, args: &Bound<'_, 't>, hint: DType) -> Result<Vec<Value>> {
        let b = self.b;
        let x = b.expr(self.tensor(&args[0], if name == "argsort" { self.default } else { hint })?);
        let given = args.last().map_or(Ok(if name == "dynamic_slice" { 0 } else { -1 }), |node| self.integer(node));
        let axis = resolve::axis(given?, x.rank())?;
        let results = match name {
            "sort" => vec![x.sort(axis)],
            "argsort" => vec![x.argsort(axis)],
            "top_k" => x.top_k(self.len(&args[1])?, axis)?.into(),
            "take_along_axis" => vec![x.take_along_axis(b.expr(self.tensor(&args[1], DType::I64)?), axis)?],
            _ => vec![x.dynamic_slice(b.expr(self.tensor(&args[1], DType::I64)?), self.len(&args[2])?, axis)?],
        };
        Ok(results.iter().map(|it| it.value).collect())
    }

    fn of_chance(&mut self, name: &str, args: &Bound<'_, 't>, hint: DType) -> Result<Value> {
        let (b, float) = (self.b, if hint.is_float() { hint } else { self.default });
        let key = b.expr(self.tensor(&args[0], DType::I64)?);
        let draws = match name {
            "random_split" => key.split_key(self.len(&args[1])?),
            "random_fold_in" => key.fold_in(b.expr(self.tensor(&args[1], DType::I64)?)),
            "random_uniform" => key.uniform(self.dtype(args.get(2), float)?, &self.lens(&args[1])?),
            "random_normal" => key.normal(self.dtype(args.get(2), float)?, &self.lens(&args[1])?),
            "random_bernoulli" => key.bernoulli(b.expr(self.tensor(&args[1], float)?), &self.lens(&args[2])?),
            _ => key.integers(self.integer(&args[1])?, self.integer(&args[2])?, &self.lens(&args[3])?),
        };
        Ok(draws?.value)
    }
}
