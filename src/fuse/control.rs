//! Loops and branches as steps. Their subgraphs are fused like any graph, on buffers of the same program.
//!
//! A subgraph writes its results to buffers of its own, and a last kernel copies them to where they stay. If all of that
//! runs on one thread without the library, the whole loop is one kernel.

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::memory::Buffers;
use super::sweep::{Sweeps, counting};
use super::{Address, Affine, BufferId, Flow, Inst, Kernel, Operation, Reg, Step, Stmt, Var};
use crate::data::{DType, Scalar, Type};
use crate::error::Result;
use crate::ir::{Binary, Compare, Control, Graph, NodeId, Op, Scan, Scope, Subgraph};
use crate::options::Options;

/// A copy of up to this many elements has no loop.
const MAX_SCALAR_COPY: usize = 4;

/// The steps for a node, in order.
pub(super) fn steps(graph: &Graph, id: NodeId, options: &Options, buffers: &mut Buffers) -> Result<Vec<Step>> {
    let Op::Control(control, bodies) = &graph[id].op else { unreachable!("scheduled as control flow") };
    let mut args: Vec<_> = graph[id].args.iter().map(|&arg| buffers.of(arg)).collect();
    let results: Vec<_> = graph.results(id).into_iter().map(|result| buffers.of(result)).collect();
    let mut writer = Writer { options, buffers, before: Vec::new() };
    let flow = match *control {
        Control::Cond => {
            let branches = [0, 1].map(|branch| writer.commit(&bodies[branch].graph, &args[1..], &results));
            let [first, second] = branches;
            Flow { is_loop: false, test: Vec::new(), flag: args[0], bodies: [first?, second?] }
        }
        Control::While { carries, .. } => {
            writer.start(&mut args[..carries], &results, Vec::new());
            let (test, flags) = writer.subgraph(&bodies[0].graph, &args)?;
            Flow {
                is_loop: true,
                test,
                flag: flags[0],
                bodies: [writer.commit(&bodies[1].graph, &args, &results)?, Vec::new()],
            }
        }
        Control::Scan(scan) => writer.scan(scan, &bodies[0], args, &results)?,
        Control::Custom { .. } => unreachable!("composites are expanded"),
    };
    writer.before.push(as_one_kernel(flow, &graph[id].meta.scope).map_or_else(Step::Flow, Step::Kernel));
    Ok(writer.before)
}

struct Writer<'a, 'g> {
    options: &'a Options,
    buffers: &'a mut Buffers<'g>,
    /// What runs once, before the loop or the branches.
    before: Vec<Step>,
}

impl Writer<'_, '_> {
    fn scan(
        &mut self,
        scan: Scan,
        body: &Subgraph,
        mut args: Vec<BufferId>,
        results: &[BufferId],
    ) -> Result<Flow<Step>> {
        let (position, flag) = (self.buffers.shared(DType::I64, []), self.buffers.shared(DType::Bool, []));
        let (first, end, step) = if scan.reverse { (scan.len as i64 - 1, -1, -1) } else { (0, scan.len as i64, 1) };
        let cell = |buffer| Address::new(buffer, Affine::default());
        let beside = |dtype, operation, number: i64, result| {
            let operands = [Inst::Load(DType::I64, cell(position)), Inst::Literal(Scalar::I64(number))];
            let rest = [Inst::Apply(dtype, operation, smallvec![Reg(0), Reg(1)]), Inst::Store(cell(result), Reg(2))];
            Stmt::Lanes(None, [operands, rest].concat())
        };
        let reset = Stmt::Lanes(None, vec![Inst::Literal(Scalar::I64(first)), Inst::Store(cell(position), Reg(0))]);
        self.start(&mut args[..scan.carries], results, vec![reset]);

        args.push(position);
        let types: Vec<Type> = args.iter().map(|&arg| self.buffers.ty(arg).clone()).collect();
        let on_rows = Subgraph::build(&types, |b, inputs| {
            let (mut args, position) = (inputs[..inputs.len() - 1].to_vec(), inputs[inputs.len() - 1]);
            args[scan.carries..][..scan.scanned]
                .iter_mut()
                .for_each(|all| *all = b.add(Op::Gather(0), &[*all, position])[0]);
            Ok(b.inline(&body.graph, &args).into_vec())
        })?;
        let (mut steps, outputs) = self.subgraph(&on_rows.graph, &args)?;
        let rows = (0..results.len()).map(|result| (result >= scan.carries).then_some(position));
        let mut commit = self.copies(&outputs, results, rows);
        commit.push(beside(DType::I64, Operation::Binary(Binary::Add), step, position));
        steps.push(kernel(commit));
        let test = vec![kernel(vec![beside(DType::Bool, Operation::Compare(Compare::NotEqual), end, flag)])];
        Ok(Flow { is_loop: true, test, flag, bodies: [steps, Vec::new()] })
    }

    /// Copies the first values of what a loop carries to its results, where they are kept from then on.
    fn start(&mut self, carried: &mut [BufferId], results: &[BufferId], mut stmts: Vec<Stmt>) {
        stmts.extend(self.copies(carried, results, std::iter::repeat(None)));
        self.before.push(kernel(stmts));
        carried.copy_from_slice(&results[..carried.len()]);
    }

    /// The steps of a subgraph whose outputs go to `results`.
    fn commit(&mut self, graph: &Graph, args: &[BufferId], results: &[BufferId]) -> Result<Vec<Step>> {
        let (mut steps, outputs) = self.subgraph(graph, args)?;
        steps.push(kernel(self.copies(&outputs, results, std::iter::repeat(None))));
        Ok(steps)
    }

    /// The steps of a subgraph, and the buffers of its outputs. No other buffer takes the place of one of its pads while
    /// it runs, so their borders are zeroed only once.
    fn subgraph(&mut self, graph: &Graph, args: &[BufferId]) -> Result<(Vec<Step>, Vec<BufferId>)> {
        let (mut steps, outputs) = super::subgraph(graph, args, self.options, self.buffers)?;
        self.before.extend(steps.extract_if(.., |step| matches!(step, Step::Border(..))));
        Ok((steps, outputs))
    }

    /// Copies each buffer to another; or where a buffer with a position is given, to that row of it.
    fn copies(&self, from: &[BufferId], to: &[BufferId], rows: impl Iterator<Item = Option<BufferId>>) -> Vec<Stmt> {
        let mut sweeps = Sweeps::default();
        for ((&from, &to), row) in from.iter().zip(to).zip(rows) {
            let (dtype, size) = (self.buffers.ty(from).dtype, self.buffers.ty(from).shape.size());
            let copy = |offset: Affine| {
                let mut insts = vec![Inst::Load(dtype, Address::new(from, offset.clone()))];
                insts.extend(row.map(|position| Inst::Load(DType::I64, Address::new(position, Affine::default()))));
                insts.push(Inst::Store(Address { buffer: to, offset, indirect: row.map(|_| (Reg(1), size)) }, Reg(0)));
                insts
            };
            if size <= MAX_SCALAR_COPY {
                (0..size).for_each(|element| sweeps.add(&[], copy(Affine::constant(element))));
            } else {
                sweeps.add(&[counting(Var::axis(0), size)], copy(Var::axis(0).into()));
            }
        }
        sweeps.into_stmts().collect()
    }
}

fn kernel(body: Vec<Stmt>) -> Step {
    Step::Kernel(Kernel { tasks: 1, body, finish: Vec::new(), scopes: Vec::new() })
}

fn as_one_kernel(flow: Flow<Step>, scope: &Scope) -> Result<Kernel, Box<Flow<Step>>> {
    if !flow.parts().all(|step| matches!(step, Step::Kernel(Kernel { tasks: 1, .. }))) {
        return Err(Box::new(flow));
    }
    let mut scopes = vec![scope.clone()];
    let flow = flow.map(|steps| {
        let kernels =
            steps.into_iter().filter_map(|step| if let Step::Kernel(kernel) = step { Some(kernel) } else { None });
        let mut stmts = Vec::new();
        for kernel in kernels {
            scopes.extend(kernel.scopes.iter().map(|inner| scope.around(inner)));
            stmts.extend(kernel.body);
        }
        stmts
    });
    let mut seen = FxHashSet::default();
    scopes.retain(|scope| !scope.path().is_empty() && seen.insert(scope.clone()));
    Ok(Kernel { tasks: 1, body: vec![Stmt::Flow(Box::new(flow))], finish: Vec::new(), scopes })
}
