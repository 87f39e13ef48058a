//! Straight-line instructions as expression trees.
//!
//! A value gets a line of its own if the user named it, if it is read more than once, or if its reader would be too long:
//!
//! ```text
//! r0 = x[0]; r1 = sin(r0); r2 = mul(r1, r1); r3 = add(r2, r0); y[0] = r3      →      t1 = sin(x[0]); y[0] = t1*t1 + x[0]
//! ```

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::code::{Element, Expression, Failure, Holder, Statement};
use super::statements::{Total, Writer, update};
use crate::data::DType;
use crate::kernel::{Address, BufferId, Inst, Label, Operation, Reg};

/// About the most characters in an expression.
const MAX_WIDTH: usize = 72;
/// What an operator or a call adds to that, and what a number or an index counts as.
const OPERATION_WIDTH: usize = 4;

/// A value that has not been written yet, or the name that it was given.
#[derive(Clone)]
struct Term<'p> {
    expression: Expression,
    width: usize,
    /// Whether it is short and free enough to be repeated.
    is_leaf: bool,
    /// The buffers that it reads and that this code writes. It cannot wait beyond such a write.
    volatile: SmallVec<[BufferId; 2]>,
    label: Option<&'p Label>,
}

pub(super) struct Straight<'w, 'p> {
    writer: &'w mut Writer<'p>,
    insts: &'w [Inst],
    totals: &'w [Total],
    /// For each instruction, how many of its readers are still to come.
    uses: Vec<u32>,
    labels: Vec<Option<&'p Label>>,
    terms: Vec<Option<Term<'p>>>,
    written: Vec<BufferId>,
    /// The terms that are volatile.
    waiting: Vec<Reg>,
    statements: Vec<Statement>,
}

impl<'w, 'p> Straight<'w, 'p> {
    pub fn new(writer: &'w mut Writer<'p>, insts: &'w [Inst], totals: &'w [Total]) -> Self {
        let writes = insts.iter().filter(|inst| inst.dtype().is_none()).filter_map(Inst::address);
        let mut written: Vec<_> = writes.map(|address| address.buffer).collect();
        written.sort_unstable();
        written.dedup();
        let mut labels = vec![None; insts.len()];
        for (position, inst) in insts.iter().enumerate() {
            if let Inst::Apply(_, Operation::Label(id), _) = inst {
                labels[position] = Some(&writer.program.labels[id.0 as usize]);
            }
        }
        let (uses, terms) = (writer.liveness.uses(insts), vec![None; insts.len()]);
        Self { writer, insts, totals, uses, labels, terms, written, waiting: Vec::new(), statements: Vec::new() }
    }

    pub fn statements(mut self) -> Vec<Statement> {
        for position in self.order() {
            if self.uses[position] > 0 {
                self.instruction(&self.insts[position], Reg(position as u32));
            }
        }
        self.statements
    }

    /// The positions of the instructions, with each store right after its value if nothing here reads its buffer. A compiler
    /// keeps that order, and the value would hold a register meanwhile.
    fn order(&self) -> Vec<usize> {
        let others = self.insts.iter().filter(|inst| !matches!(inst, Inst::Store(..)));
        let read: FxHashSet<_> = others.filter_map(Inst::address).map(|address| address.buffer).collect();
        let mut order: Vec<_> = (0..self.insts.len()).collect();
        order.sort_by_key(|&position| match &self.insts[position] {
            Inst::Store(Address { buffer, indirect: None, .. }, value) if !read.contains(buffer) => value.index(),
            _ => position,
        });
        order
    }

    fn instruction(&mut self, inst: &Inst, reg: Reg) {
        let term = match inst {
            Inst::Literal(value) => Term::leaf(Expression::Literal(*value), OPERATION_WIDTH),
            Inst::Index(index) => Term::leaf(Expression::Index(self.writer.index(index)), 3 * OPERATION_WIDTH),
            Inst::Load(_, address) => self.load(address),
            Inst::Apply(_, Operation::Label(_), args) => self.take(args[0]),
            Inst::Apply(dtype, Operation::Cast, args) if self.insts[args[0].index()].dtype() == Some(*dtype) => {
                self.take(args[0])
            }
            &Inst::Apply(_, Operation::Check(_, need), ref args) => {
                if self.writer.liveness.can_fail(self.insts, inst) {
                    self.uses[reg.index()] -= 1;
                    self.bind_unless_leaf(args[0]);
                    self.writer.failures.insert(Failure::of(need));
                    self.statements.push(Statement::Require(need, self.term(args[0]).expression.clone()));
                }
                self.take(args[0])
            }
            Inst::Apply(dtype, operation, args) => {
                let mut term = self.joined(args);
                // An index that is only widened can be checked where it is, before any loop.
                let is_widening = (*operation, *dtype) == (Operation::Cast, DType::I64);
                let operand = self.term(args[0]);
                term.is_leaf = is_widening && operand.is_leaf && operand.expression.dtype() == DType::I32;
                let operands = args.iter().map(|&arg| self.take(arg).expression).collect();
                term.expression = Expression::Apply(*dtype, *operation, operands);
                term
            }
            Inst::Store(address, value) | Inst::Accumulate(_, address, value) | Inst::Reduce(_, address, value) => {
                return self.write(inst, reg, address, *value);
            }
        };
        let label = self.labels[reg.index()].or(term.label);
        let is_named =
            self.labels[reg.index()].is_some_and(|it| it.is_given && !self.writer.names.is_in_scope(&it.name));
        self.waiting.extend((!term.volatile.is_empty()).then_some(reg));
        self.terms[reg.index()] = Some(Term { label, ..term });
        match self.uses[reg.index()] {
            0 => {}
            _ if is_named => self.bind(reg),
            1 => {}
            _ => self.bind_unless_leaf(reg),
        }
    }

    fn write(&mut self, inst: &Inst, reg: Reg, address: &Address, value: Reg) {
        let total = self.totals.iter().find(|total| total.position == reg.index());
        let cell = total.map_or_else(|| self.element(address), |total| total.cell.clone());
        let value = self.take(value).expression;
        for waiting in std::mem::take(&mut self.waiting) {
            match self.uses[waiting.index()] {
                0 => {}
                _ if self.term(waiting).volatile.contains(&address.buffer) => self.bind(waiting),
                _ => self.waiting.push(waiting),
            }
        }
        self.statements.push(match *inst {
            Inst::Accumulate(combine, ..) => update(combine, cell, value),
            Inst::Reduce(combine, ..) if total.is_some() => update(combine, cell, value),
            _ => Statement::Assign(cell, value),
        });
    }

    fn load(&mut self, address: &Address) -> Term<'p> {
        let mut volatile = address.indirect.map_or_else(SmallVec::new, |(index, _)| self.term(index).volatile.clone());
        volatile.extend(self.written.binary_search(&address.buffer).is_ok().then_some(address.buffer));
        let element = self.element(address);
        let terms = element.index.terms.len() + usize::from(element.index.constant != 0);
        let name = match &element.of {
            Holder::Parameter(position) => self.writer.storage.parameters[*position].name.len(),
            Holder::Array(name) | Holder::Scalar(name) => name.len(),
            Holder::Slot(_) => 2 * OPERATION_WIDTH,
        };
        let width = name + OPERATION_WIDTH * (2 * terms + 4 * usize::from(address.indirect.is_some())).max(1);
        Term { is_leaf: terms <= 1 && address.indirect.is_none(), volatile, ..Term::leaf(element.into(), width) }
    }

    fn element(&mut self, address: &Address) -> Element {
        let mut element = self.writer.element(address);
        element.index.computed =
            address.indirect.map(|(index, stride)| (Box::new(self.take(index).expression), stride));
        element
    }

    /// The term for an operation on `args`, but for its expression. The widest of them get lines until it fits.
    fn joined(&mut self, args: &[Reg]) -> Term<'p> {
        let width = |this: &Self| OPERATION_WIDTH + args.iter().map(|&arg| this.term(arg).width).sum::<usize>();
        while width(self) > MAX_WIDTH
            && let Some(&widest) =
                args.iter().filter(|&&it| !self.term(it).is_leaf).max_by_key(|&&it| self.term(it).width)
        {
            self.bind(widest);
        }
        let mut volatile: SmallVec<_> = args.iter().flat_map(|&arg| self.term(arg).volatile.clone()).collect();
        volatile.dedup();
        Term { width: width(self), is_leaf: false, volatile, label: None, ..self.term(args[0]).clone() }
    }

    fn term(&self, reg: Reg) -> &Term<'p> {
        self.terms[reg.index()].as_ref().expect("it comes before its readers")
    }

    /// The term, for one of its readers.
    fn take(&mut self, reg: Reg) -> Term<'p> {
        self.uses[reg.index()] -= 1;
        self.term(reg).clone()
    }

    fn bind_unless_leaf(&mut self, reg: Reg) {
        if !self.term(reg).is_leaf {
            self.bind(reg);
        }
    }

    /// Gives a value a line.
    fn bind(&mut self, reg: Reg) {
        let Term { expression, label, .. } = self.term(reg).clone();
        let (names, dtype) = (&mut self.writer.names, expression.dtype());
        let name = match label {
            Some(Label { name, is_given: true }) if !names.is_in_scope(name) => names.near(name),
            _ => names.made_up(label.map_or("", |label| &label.name)),
        };
        self.terms[reg.index()] = Some(Term::leaf(Element::scalar(&name, dtype).into(), name.len()));
        self.statements.push(Statement::Let(name, expression));
    }
}

impl Term<'_> {
    fn leaf(expression: Expression, width: usize) -> Self {
        Self { expression, width, is_leaf: true, volatile: SmallVec::new(), label: None }
    }
}
