//! Loops and branches on a batch.
//!
//! Where examples disagree on whether to run something, those that should not run it repeat the work of one that should.
//! So nothing ever sees values that it was guarded from: they cause no error, no NaN and no endless loop.

use super::{Batcher, Lanes};
use crate::data::Type;
use crate::error::Result;
use crate::ir::{Control, Expr, Op, Over, Reduction, Scan, Subgraph, Unary, Value};

impl<'b> Batcher<'b> {
    pub(super) fn control(self, control: Control, bodies: &[Subgraph], args: &[Lanes<'b>]) -> Result<Vec<Lanes<'b>>> {
        let mut flags: Vec<_> = args.iter().map(|arg| arg.is_batched).collect();
        match control {
            Control::Scan(scan) => {
                let (scan, body) = scan.without_history(&bodies[0])?;
                self.scan(scan, &body, args)
            }
            Control::While { carries, .. } => self.while_loop(control, carries, bodies, args),
            Control::Checkpoint => {
                let results = bodies[0].spread(&mut flags, 0, |_| true);
                let body = self.subgraph(&bodies[0], &flags, &results)?;
                Ok(self.lanes(&self.b.control(control, [body], &self.operands(args, &flags))?, results))
            }
            Control::Cond if flags[0] => self.divided_cond(bodies, args[0].value, &args[1..]),
            Control::Cond => {
                let [first, second] = [0, 1].map(|branch| bodies[branch].spread(&mut flags[1..], 0, |_| true));
                let results: Vec<_> = first.into_iter().zip(second).map(|(a, b)| a | b).collect();
                let branches = bodies.iter().map(|body| self.subgraph(body, &flags[1..], &results));
                let values =
                    self.b.control(control, branches.collect::<Result<Vec<_>>>()?, &self.operands(args, &flags))?;
                Ok(self.lanes(&values, results))
            }
            Control::Custom { .. } | Control::Root => {
                // A rule gives or takes a vector for each of its own operands, and that differs between examples.
                let own = if let Control::Custom { args, .. } = control { args } else { 0 };
                flags[..own].fill(true);
                let all = |body: &Subgraph| {
                    let mut inputs = flags.clone();
                    inputs.resize(body.parameters().len(), true);
                    self.subgraph(body, &inputs, &vec![true; body.graph.outputs.len()])
                };
                let values =
                    self.b.control(control, [all(&bodies[0])?, all(&bodies[1])?], &self.operands(args, &flags))?;
                Ok(self.lanes(&values, std::iter::repeat(true)))
            }
        }
    }

    fn scan(self, scan: Scan, body: &Subgraph, args: &[Lanes<'b>]) -> Result<Vec<Lanes<'b>>> {
        let mut flags: Vec<_> = args.iter().map(|arg| arg.is_batched).collect();
        let mut results = body.spread(&mut flags, scan.carries, |_| true);
        results[..scan.carries].copy_from_slice(&flags[..scan.carries]);
        // The steps come before the examples.
        let swap = |values: &mut [Value], flags: &[bool]| {
            let batched = values.iter_mut().zip(flags).filter(|(_, is_batched)| **is_batched);
            batched.for_each(|(value, _)| *value = self.b.expr(*value).moved_axis(0, 1).value);
        };
        let mut operands = self.operands(args, &flags);
        swap(&mut operands[scan.carries..][..scan.scanned], &flags[scan.carries..]);
        let mut values = self.b.control(Control::Scan(scan), [self.subgraph(body, &flags, &results)?], &operands)?;
        swap(&mut values[scan.carries..], &results[scan.carries..]);
        Ok(self.lanes(&values, results))
    }

    fn while_loop(
        self,
        control: Control,
        carries: usize,
        bodies: &[Subgraph],
        args: &[Lanes<'b>],
    ) -> Result<Vec<Lanes<'b>>> {
        let (mut flags, [test, body]): (Vec<_>, _) =
            (args.iter().map(|arg| arg.is_batched).collect(), [&bodies[0], &bodies[1]]);
        body.spread(&mut flags, carries, |_| true);
        let bodies = if test.spread(&mut flags, 0, |_| true)[0] {
            flags[..carries].fill(true);
            let any_runs = self.build(body, &flags, |batcher, args| {
                Ok(vec![any(batcher.spread(batcher.inline(&test.graph, args)?[0]))])
            });
            let step = self.build(body, &flags, |batcher, args| {
                let runs = batcher.spread(batcher.inline(&test.graph, args)?[0]);
                let next = batcher.inline(&body.graph, &batcher.guarded(runs, args))?;
                Ok(next
                    .into_iter()
                    .zip(args)
                    .map(|(next, last)| choose(runs, batcher.spread(next), last.value))
                    .collect())
            });
            [any_runs?, step?]
        } else {
            [self.subgraph(test, &flags, &[false])?, self.subgraph(body, &flags, &flags[..carries])?]
        };
        Ok(self.lanes(&self.b.control(control, bodies, &self.operands(args, &flags))?, flags))
    }

    /// Each branch runs if any example takes it.
    fn divided_cond(self, branches: &[Subgraph], condition: Expr<'b>, args: &[Lanes<'b>]) -> Result<Vec<Lanes<'b>>> {
        let flags: Vec<_> = args.iter().map(|arg| arg.is_batched).collect();
        let run = |branch: &Subgraph, takes: Expr<'b>| {
            let taken = self.subgraph(branch, &flags, &vec![true; branch.graph.outputs.len()])?;
            let skipped = Subgraph::build(&taken.parameters(), |b, _| {
                Ok(taken.results().iter().map(|ty| b.zeros(ty).value).collect())
            })?;
            let operands = [&[any(takes).value], &self.operands(&self.guarded(takes, args), &flags)[..]].concat();
            self.b.control(Control::Cond, [taken, skipped], &operands)
        };
        let results = run(&branches[0], condition)?.into_iter().zip(run(&branches[1], !condition)?);
        Ok(results
            .map(|(a, b)| Lanes { value: choose(condition, self.b.expr(a), self.b.expr(b)), is_batched: true })
            .collect())
    }

    /// `args` where an example `runs`, and elsewhere those of the first that does.
    fn guarded(self, runs: Expr<'b>, args: &[Lanes<'b>]) -> Vec<Lanes<'b>> {
        let first = (self.len > 0).then(|| runs.reduce(Reduction::ArgMax, &Over::all(1)));
        let guard = |&arg: &Lanes<'b>| match first.filter(|_| arg.is_batched) {
            Some(first) => {
                let substitute = self.b.apply(Op::Gather(0), &[arg.value.apply(Op::Unary(Unary::StopGradient)), first]);
                Lanes { value: choose(runs, arg.value, substitute), is_batched: true }
            }
            None => arg,
        };
        args.iter().map(guard).collect()
    }

    /// `args`, batched wherever their flag is set.
    fn operands(self, args: &[Lanes<'b>], flags: &[bool]) -> Vec<Value> {
        args.iter()
            .zip(flags)
            .map(|(&arg, &is_batched)| if is_batched { self.spread(arg) } else { arg.value }.value)
            .collect()
    }

    /// `body`, with these of its inputs and outputs batched.
    fn subgraph(self, body: &Subgraph, inputs: &[bool], outputs: &[bool]) -> Result<Subgraph> {
        self.build(body, inputs, |batcher, args| {
            let results = batcher.operands(&batcher.inline(&body.graph, args)?, outputs);
            Ok(results.into_iter().map(|value| batcher.b.expr(value)).collect())
        })
    }

    /// A subgraph with the inputs of `like`, these of them batched.
    fn build(
        self,
        like: &Subgraph,
        inputs: &[bool],
        outputs: impl for<'c> FnOnce(Batcher<'c>, &[Lanes<'c>]) -> Result<Vec<Expr<'c>>>,
    ) -> Result<Subgraph> {
        let batched = |(ty, &is_batched): (Type, &bool)| if is_batched { ty.stacked(self.len) } else { ty };
        Subgraph::build(&like.parameters().into_iter().zip(inputs).map(batched).collect::<Vec<_>>(), |b, values| {
            let batcher = Batcher { b, len: self.len };
            Ok(outputs(batcher, &batcher.lanes(values, inputs.iter().copied()))?.iter().map(|it| it.value).collect())
        })
    }
}

fn any(flags: Expr<'_>) -> Expr<'_> {
    flags.reduce(Reduction::Max, &Over::all(1))
}

/// For each example, all of one value or all of the other.
fn choose<'b>(condition: Expr<'b>, if_true: Expr<'b>, if_false: Expr<'b>) -> Expr<'b> {
    Lanes { value: condition, is_batched: true }.of_rank(if_true.rank() - 1).select(if_true, if_false)
}
