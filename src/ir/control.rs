//! The ops that own subgraphs and decide when they run.

use smallvec::SmallVec;

use super::{Builder, Op, Subgraph, Value, Values};
use crate::data::{DType, Type};
use crate::error::{Result, bail, count, ensure, list};

/// All subgraphs are closed: what they capture comes last among the operands, and among each one's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Control {
    Scan(Scan),
    /// A test and a body, both of all operands, the first of which are carried. Reverse mode needs a `bound` on the trips,
    /// which the test must enforce.
    While {
        carries: usize,
        bound: Option<usize>,
    },
    /// The branches for a first operand that is true and false, both of the other operands.
    Cond,
    /// Composite: a function of all operands that kernels keep apart, so that its derivatives share none of its values.
    Checkpoint,
    /// Composite: a function, and its derivative by its first `args` operands. That takes all operands, the results,
    /// and then the tangents of those operands; or if it `is_reverse`, the cotangents of the results.
    Custom {
        args: usize,
        is_reverse: bool,
    },
    /// Composite: a solver of all operands, which gives a vector or a batch of them, and the system that it solves. That takes
    /// all operands and the solution, and gives the residuals and their Jacobian by the solution.
    Root,
}

/// The body takes the carried values, a row of each scanned operand and the rest, and gives the next carried values and a
/// row of each stacked result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scan {
    pub carries: usize,
    pub scanned: usize,
    pub len: usize,
    pub reverse: bool,
    /// Whether the last results are the carried values before each step, stacked. Reverse mode asks for them in this way so
    /// that its scan still has the user's body, and the two can become one.
    pub history: bool,
}

impl Control {
    pub fn name(self) -> &'static str {
        match self {
            Self::Scan(_) => "scan",
            Self::While { .. } => "while_loop",
            Self::Cond => "cond",
            Self::Checkpoint => "checkpoint",
            Self::Custom { is_reverse: false, .. } => "custom_jvp",
            Self::Custom { is_reverse: true, .. } => "custom_vjp",
            Self::Root => "implicit_root",
        }
    }

    pub(super) fn infer(self, bodies: &[Subgraph], args: &[&Type]) -> Result<SmallVec<[Type; 1]>> {
        let wanted = if let Self::Scan(_) | Self::Checkpoint = self { 1 } else { 2 };
        ensure!(bodies.len() == wanted, Argument, "takes {}, not {}", count(wanted, "subgraph"), bodies.len());
        let (args, mut results): (Vec<Type>, _) = (args.iter().map(|&ty| ty.clone()).collect(), bodies[0].results());
        let truth = [Type::new(DType::Bool, [])];
        let first = |taken: usize, all: &[Type]| all[..taken.min(all.len())].to_vec();
        match self {
            Self::Scan(Scan { carries, scanned, len, history, .. }) => {
                ensure!(carries.saturating_add(scanned) <= args.len(), Argument, "has too few operands");
                let mut rows = args.clone();
                for ty in &mut rows[carries..carries + scanned] {
                    ensure!(ty.shape.first() == Some(&len), Shape, "needs {len} rows in each scanned tensor, not {ty}");
                    *ty = ty.row();
                }
                agree("the body must take", &rows, &bodies[0].parameters())?;
                agree("the body must carry on", &args[..carries], &first(carries, &results))?;
                results.extend(first(if history { carries } else { 0 }, &args));
                results[carries..].iter_mut().for_each(|ty| *ty = ty.stacked(len));
            }
            Self::While { carries, .. } => {
                ensure!(carries <= args.len(), Argument, "has too few operands");
                bodies
                    .iter()
                    .try_for_each(|body| agree("the test and the body must take", &args, &body.parameters()))?;
                agree("the test must give", &truth, &results)?;
                results = bodies[1].results();
                agree("the body must carry on", &args[..carries], &results)?;
            }
            Self::Cond => {
                agree("the condition must be", &truth, &first(1, &args))?;
                bodies.iter().try_for_each(|body| agree("each branch must take", &args[1..], &body.parameters()))?;
                agree("like the first branch, the second must give", &results, &bodies[1].results())?;
            }
            Self::Checkpoint => agree("the function must take", &args, &bodies[0].parameters())?,
            Self::Custom { args: own, is_reverse } => {
                ensure!(own <= args.len(), Argument, "has too few operands");
                agree("the function must take", &args, &bodies[0].parameters())?;
                let (from, to) = if is_reverse { (&results[..], &args[..own]) } else { (&args[..own], &results[..]) };
                agree("the rule must take", &[&args[..], &results, from].concat(), &bodies[1].parameters())?;
                agree("the rule must give", to, &bodies[1].results())?;
            }
            Self::Root => {
                agree("the solver must take", &args, &bodies[0].parameters())?;
                let solution = match &results[..] {
                    [solution] if solution.dtype.is_float() && solution.shape.rank() > 0 => solution,
                    _ => bail!(Argument, "the solver must give one vector of floats, not ({})", list(&results)),
                };
                let rank = solution.shape.rank();
                let jacobian = solution.with_shape(solution.shape.insert(rank, solution.shape[rank - 1]));
                agree("the system must take", &[&args[..], &results].concat(), &bodies[1].parameters())?;
                agree("the system must give", &[solution.clone(), jacobian], &bodies[1].results())?;
            }
        }
        ensure!(!results.is_empty(), Argument, "has no results");
        results.iter().try_for_each(|ty| ty.shape.check())?;
        Ok(results.into())
    }
}

fn agree(what: &str, wanted: &[Type], found: &[Type]) -> Result<()> {
    let message = || format!("{what} ({}), not ({})", list(wanted), list(found));
    ensure!(wanted.iter().map(|ty| ty.dtype).eq(found.iter().map(|ty| ty.dtype)), DType, "{}", message());
    ensure!(wanted == found, Shape, "{}", message());
    Ok(())
}

impl Scan {
    /// The same scan, with its history as ordinary stacked results.
    pub fn without_history(self, body: &Subgraph) -> Result<(Self, Subgraph)> {
        if !self.history {
            return Ok((self, body.clone()));
        }
        let explicit = Subgraph::build(&body.parameters(), |b, args| {
            Ok([&b.inline(&body.graph, args), &args[..self.carries]].concat())
        });
        Ok((Self { history: false, ..self }, explicit?))
    }
}

impl Builder {
    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn control(&self, control: Control, bodies: impl Into<Vec<Subgraph>>, args: &[Value]) -> Result<Values> {
        let bodies = bodies.into();
        if bodies[usize::from(matches!(control, Control::While { .. }))..]
            .iter()
            .all(|body| body.graph.outputs.is_empty())
        {
            return Ok(Values::new());
        }
        let id = self.try_add(Op::Control(control, bodies), args)?;
        Ok(self.graph().results(id))
    }
}

/// The items whose flag is set.
pub(crate) fn flagged<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, flag)| **flag).map(|(item, _)| item.clone()).collect()
}

/// The other way round: `items` at the places whose flag is set.
pub(crate) fn unflagged<T: Copy>(items: &[T], flags: &[bool]) -> Vec<Option<T>> {
    let mut items = items.iter().copied();
    flags.iter().map(|&flag| if flag { items.next() } else { None }).collect()
}
