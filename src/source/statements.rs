//! The kernels' loops and branches as statements.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::checks;
use super::code::{Code, Element, Expression, Failure, Holder, Index, Name, Range, Statement};
use super::expressions::Straight;
use super::liveness::Liveness;
use super::names::{Names, spelled};
use super::storage::{Patterns, Storage};
use crate::data::Scalar;
use crate::error::list;
use crate::ir::{Binary, Scope};
use crate::kernel::{
    Address, Affine, BufferId, Flow, Inst, Loop, NARROW_TERMS, Operation, Program, Reg, Step, Stmt, Var, counting,
};
use crate::options::Math;

/// A compiler may not reorder a sum of floats, and so cannot vectorise it. A long one is written as this many partial sums.
const LANES: usize = 8;
/// A longer list of scopes says nothing.
const MAX_SCOPES: usize = 4;

pub(super) fn code(name: &str, math: Math, mut program: Program, patterns: &Patterns) -> Code {
    let steps = std::mem::take(&mut program.steps);
    let kernels: Vec<_> = steps.into_iter().map(|step| flattened(step, &program)).collect();
    let stmts: Vec<_> = kernels.iter().flat_map(|(stmts, _)| stmts).collect();
    let liveness = Liveness::new(&program, &stmts, |output| !patterns.contains_key(&output));
    let buffers = |stmt: &&Stmt| {
        let mut used = Vec::new();
        stmt.for_each_buffer(&mut |buffer| used.push(buffer));
        used
    };
    let given = program.labels.iter().filter(|label| label.is_given).map(|label| &*label.name);
    let mut names = Names::new(name, given.chain(program.buffers.iter().filter_map(|it| it.name.as_deref())));
    let steps: Vec<_> = stmts.iter().map(buffers).collect();
    let storage = Storage::new(&program, &steps, &liveness, patterns, &mut names);

    let (counters, failures, undeclared) = Default::default();
    let mut writer = Writer { program: &program, liveness: &liveness, storage, names, counters, failures, undeclared };
    let mut body = Vec::new();
    for (stmts, scopes) in &kernels {
        let statements: Vec<_> = stmts.iter().flat_map(|stmt| writer.at_top_level(stmt)).collect();
        if !statements.is_empty() {
            body.extend((!body.is_empty()).then_some(Statement::Blank));
            body.extend(heading(scopes).into_iter().chain(statements));
        }
    }
    let Writer { storage: Storage { parameters, constants, scratch, .. }, failures, .. } = writer;
    Code { name: name.into(), math, parameters, constants, scratch, failures, body }
}

/// A step as statements, and the scopes of its ops.
fn flattened(step: Step, program: &Program) -> (Vec<Stmt>, Vec<Scope>) {
    match step {
        Step::Kernel(kernel) => (kernel.body, kernel.scopes),
        Step::Border(buffer, _) => {
            let (ty, var) = (&program.buffer(buffer).ty, Var::axis(0));
            let zero = [Inst::Literal(Scalar::new(ty.dtype, 0)), Inst::Store(Address::new(buffer, var.into()), Reg(0))];
            (vec![Stmt::Lanes(Some(counting(var, ty.shape.size())), zero.into())], Vec::new())
        }
        Step::Library(_) | Step::Flow(_) => unreachable!("the target has no library and no threads"),
    }
}

/// The scope that all derivatives share is not the user's, and most loops have some of them.
fn heading(scopes: &[Scope]) -> Option<Statement> {
    let scopes: Vec<_> = scopes.iter().filter(|scope| scope.path() != "gradients").collect();
    let path = |scope: &Scope| scope.parts().map(spelled).collect::<Vec<_>>().join("/");
    (1..=MAX_SCOPES).contains(&scopes.len()).then(|| Statement::Comment(list(scopes.into_iter().map(path))))
}

pub(super) struct Writer<'p> {
    pub program: &'p Program,
    pub liveness: &'p Liveness<'p>,
    pub storage: Storage,
    pub names: Names,
    /// What each loop variable is in terms of the counters.
    counters: FxHashMap<Var, Vec<Name>>,
    pub failures: BTreeSet<Failure>,
    /// The buffers that have become variables since the last statement at the top level.
    undeclared: Vec<(BufferId, Name)>,
}

/// A reduction along an innermost loop, which stays in a variable until that ends.
pub(super) struct Total {
    pub position: usize,
    pub combine: Binary,
    pub cell: Element,
}

impl Writer<'_> {
    /// The statements for `stmt`, after the variables that it is the first to use.
    fn at_top_level(&mut self, stmt: &Stmt) -> Vec<Statement> {
        let mut statements = checks::without_repeats(self.stmt(stmt));
        let mut declarations = Vec::new();
        for (buffer, name) in std::mem::take(&mut self.undeclared) {
            // Outside loops and branches, a variable is written before anything reads it.
            let first = statements.iter().enumerate().find_map(|(position, statement)| match statement {
                Statement::Assign(to, value) if to.is(&name) => Some((position, value.clone())),
                _ => None,
            });
            let zero = Expression::Literal(Scalar::new(self.program.buffer(buffer).ty.dtype, 0));
            match first {
                Some((position, value)) if self.liveness.is_written_once(buffer) => {
                    statements[position] = Statement::Let(name, value);
                }
                Some((position, value)) => statements[position] = Statement::Variable(name, value),
                None => declarations.push(Statement::Variable(name, zero)),
            }
        }
        declarations.into_iter().chain(statements).collect()
    }

    fn block(&mut self, stmts: &[Stmt]) -> Vec<Statement> {
        let mark = self.names.open_scope();
        let statements = self.stmts(stmts);
        self.names.close_scope(mark);
        statements
    }

    fn stmts(&mut self, stmts: &[Stmt]) -> Vec<Statement> {
        checks::without_repeats(stmts.iter().flat_map(|stmt| self.stmt(stmt)).collect())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Vec<Statement> {
        match stmt {
            Stmt::Loop(over, body) => self.repeated(over, 0, |this| this.stmts(body)),
            Stmt::Flow(flow) => self.flow(flow),
            Stmt::Lanes(None, insts) => Straight::new(self, insts, &[]).statements(),
            Stmt::Lanes(Some(over), insts) => self.innermost(over, insts),
            Stmt::Jammed { .. } | Stmt::Product(_) => unreachable!("the target has plain loops"),
        }
    }

    /// A loop from `start` on. One that would do nothing is left out, and one of a single trip is its body.
    fn repeated(
        &mut self,
        Loop { var, extent, step }: &Loop,
        start: usize,
        body: impl FnOnce(&mut Self) -> Vec<Statement>,
    ) -> Vec<Statement> {
        match extent.max {
            end if end <= start => return Vec::new(),
            1 => return body(self),
            _ => {}
        }
        let ends = [Index::constant(extent.max)].into_iter().chain(extent.limits.iter().map(|it| self.index(it)));
        let (ends, mark, counter) = (ends.collect(), self.names.open_scope(), self.names.counter());
        self.counters.entry(*var).or_default().push(counter.clone());
        let mut body = body(self);
        self.counters.entry(*var).or_default().pop();
        self.names.close_scope(mark);
        let mut statements = checks::hoisted(&counter, &mut body);
        statements
            .extend((!body.is_empty()).then_some(Statement::For(Range { counter, start, ends, step: *step }, body)));
        statements
    }

    fn flow(&mut self, Flow { is_loop, test, flag, bodies }: &Flow<Stmt>) -> Vec<Statement> {
        let (mark, flag) = (self.names.open_scope(), Address::new(*flag, Affine::default()));
        let known = self.undeclared.len();
        let mut condition = Expression::from(self.element(&flag));
        let (is_new, mut test) = (self.undeclared.len() > known, self.stmts(test));
        // A flag that is only set in order to be tested needs no variable.
        let is_flag =
            |it: &mut Statement| matches!(it, Statement::Assign(to, _) if Expression::from(to.clone()) == condition);
        if let Some(Statement::Assign(_, value)) = test.pop_if(|last| is_new && is_flag(last)) {
            self.undeclared.remove(known);
            condition = value;
        }
        let [if_true, if_false] = bodies.each_ref().map(|body| self.block(body));
        self.names.close_scope(mark);
        vec![if *is_loop {
            Statement::While(test, condition, if_true)
        } else {
            Statement::If(condition, [if_true, if_false])
        }]
    }

    /// A vector loop. Its reductions are kept in variables, which a compiler need not prove to be apart from the arrays.
    fn innermost(&mut self, over: &Loop, insts: &[Inst]) -> Vec<Statement> {
        let uses = self.liveness.uses(insts);
        let reduction = |(position, inst): (usize, &'_ Inst)| match inst {
            Inst::Reduce(combine, address, value) | Inst::Accumulate(combine, address, value)
                if uses[position] > 0 && address.indirect.is_none() && address.offset.coefficient(over.var) == 0 =>
            {
                Some((position, *combine, address.clone(), insts[value.index()].dtype()?))
            }
            _ => None,
        };
        let reductions: Vec<_> = insts.iter().enumerate().filter_map(reduction).collect();
        let (len, is_scalar) = (over.extent.max, |it: &Inst| it.is_call() || self.liveness.can_fail(insts, it));
        let has_lanes = reductions.iter().any(|(.., dtype)| dtype.is_float())
            && over.extent.is_fixed()
            && len > NARROW_TERMS
            && !insts.iter().any(is_scalar);
        let additions = if has_lanes { len / LANES + len % LANES + LANES.ilog2() as usize } else { len };

        let (mut statements, mut totals) = (Vec::new(), Vec::new());
        for &(position, combine, _, dtype) in &reductions {
            let dtype = if combine == Binary::Add && additions > NARROW_TERMS { dtype.for_sums() } else { dtype };
            let (name, start) = (self.names.made_up(total_stem(combine)), combine.identity(dtype));
            let (declaration, of) = match has_lanes {
                true => (Statement::Array(name.clone(), LANES, start), Holder::Array(name)),
                false => (Statement::Variable(name.clone(), Expression::Literal(start)), Holder::Scalar(name)),
            };
            statements.push(declaration);
            totals.push(Total { position, combine, cell: Element { of, dtype, index: Index::default() } });
        }

        let whole = if has_lanes { len - len % LANES } else { 0 };
        let by_lanes = |this: &mut Self| {
            this.repeated(&counting(over.var, LANES), 0, |this| {
                let lane = Index::counter(this.counters[&over.var].last().expect("it was just added"));
                let in_lane = |it: &Total| Total { cell: Element { index: lane.clone(), ..it.cell.clone() }, ..*it };
                Straight::new(this, insts, &totals.iter().map(in_lane).collect::<Vec<_>>()).statements()
            })
        };
        if has_lanes {
            statements.extend(self.repeated(&Loop { step: LANES, ..counting(over.var, whole) }, 0, by_lanes));
        }
        statements.extend(self.repeated(over, whole, |this| Straight::new(this, insts, &totals).statements()));

        for (Total { position, combine, cell }, (.., address, _)) in totals.into_iter().zip(reductions) {
            let total = combined(combine, &cell, 0..if has_lanes { LANES } else { 1 });
            let result = self.element(&address);
            statements.push(match insts[position] {
                Inst::Reduce(..) => Statement::Assign(result.clone(), total.cast(result.dtype)),
                _ => update(combine, result, total),
            });
        }
        statements
    }

    /// The element at an address, apart from any computed index.
    pub fn element(&mut self, Address { buffer, offset, indirect }: &Address) -> Element {
        let index = if self.liveness.is_scalar(*buffer) { Index::default() } else { self.index(offset) };
        let of = self.storage.holders.get(buffer).cloned().unwrap_or_else(|| self.variable(*buffer));
        if let Holder::Parameter(position) = of {
            let parameter = &mut self.storage.parameters[position];
            parameter.is_used = true;
            parameter.is_traversed |= indirect.is_some() || index.as_constant().is_none();
        }
        Element { of, dtype: self.program.buffer(*buffer).ty.dtype, index }
    }

    fn variable(&mut self, buffer: BufferId) -> Holder {
        let name = self.names.made_up("");
        self.undeclared.push((buffer, name.clone()));
        self.storage.holders.entry(buffer).or_insert(Holder::Scalar(name)).clone()
    }

    pub fn index(&self, Affine { constant, terms }: &Affine) -> Index {
        // The only task, like any loop of one trip, has no counter.
        let counters = |var: &Var| self.counters.get(var).into_iter().flatten().cloned();
        let terms = terms.iter().flat_map(|(var, by)| counters(var).map(|counter| (counter, *by)));
        let mut terms: Vec<_> = terms.collect();
        terms.sort_by_key(|(_, by)| -by);
        Index { constant: *constant, terms, computed: None }
    }
}

/// `cell = combine(cell, value)`.
pub(super) fn update(combine: Binary, cell: Element, value: Expression) -> Statement {
    let operands = vec![cell.clone().into(), value.cast(cell.dtype)];
    let value = Expression::Apply(cell.dtype, Operation::Binary(combine), operands);
    Statement::Assign(cell, value)
}

/// The total of some lanes, by halves.
fn combined(combine: Binary, cell: &Element, lanes: std::ops::Range<usize>) -> Expression {
    if lanes.len() == 1 {
        return Element { index: Index::constant(lanes.start), ..cell.clone() }.into();
    }
    let middle = lanes.start.midpoint(lanes.end);
    let halves = [lanes.start..middle, middle..lanes.end].map(|half| combined(combine, cell, half));
    Expression::Apply(cell.dtype, Operation::Binary(combine), halves.into())
}

fn total_stem(combine: Binary) -> &'static str {
    match combine {
        Binary::Add => "sum",
        Binary::Mul => "product",
        Binary::Maximum | Binary::Or => "max",
        _ => "min",
    }
}
