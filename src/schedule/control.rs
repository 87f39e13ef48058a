//! Loops and branches as steps.
//!
//! It takes a control-flow node with its lowered bodies, and gives the steps that run it. A body is scheduled like any
//! graph, on buffers of the same program. It writes its outputs to buffers of its own, since it may still be reading
//! the old state, and a last kernel copies them to the node's results:
//!
//! ```text
//! while_loop(x, test, body)      →      state = x;  while test(state): next = body(state); state = next
//! ```
//!
//! If every step in the loop is a kernel of one task, the whole loop becomes one kernel.

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::buffers::{Buffers, Ports};
use super::sweep::Sweeps;
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Control, NodeId, Scan, Scope};
use crate::kernel::{Address, Affine, BufferId, Flow, Inst, Kernel, Operation, Reg, Step, Stmt, Var, counting};
use crate::lower::Lowered;
use crate::options::Options;

/// The steps for a node, in order.
pub(super) fn steps(
    control: &Control,
    lowered: &Lowered,
    id: NodeId,
    options: &Options,
    buffers: &mut Buffers,
) -> Vec<Step> {
    let (graph, bodies) = (&lowered.graph, &lowered.bodies[&id]);
    let mut args: Vec<_> = graph[id].args.iter().map(|&arg| buffers.of(arg)).collect();
    let results: Vec<_> = graph.results(id).into_iter().map(|result| buffers.of(result)).collect();
    let mut writer = Writer { options, buffers, before: Vec::new() };
    let flow = match *control {
        // Its results are not its operands, so it can write them in place.
        Control::Checkpoint => {
            return super::steps(
                &bodies[0],
                &Ports { inputs: args, outputs: results, captures: None },
                options,
                writer.buffers.tables,
            );
        }
        Control::Cond => {
            let bodies = [0, 1].map(|branch| writer.commit(&bodies[branch], &args[1..], None, &results));
            Flow { is_loop: false, test: Vec::new(), flag: args[0], bodies }
        }
        Control::While { carries, .. } => {
            writer.start(&mut args[..carries], &results, Vec::new());
            let (test, flags) = writer.subgraph(&bodies[0], &args, Some(carries));
            Flow {
                is_loop: true,
                test,
                flag: flags[0],
                bodies: [writer.commit(&bodies[1], &args, Some(carries), &results), Vec::new()],
            }
        }
        Control::Scan(scan) => writer.scan(scan, &bodies[0], args, &results),
        Control::Custom { .. } | Control::Root => unreachable!("composites are expanded"),
    };
    writer.before.push(as_one_kernel(flow, &graph[id].meta.scope).map_or_else(Step::Flow, Step::Kernel));
    writer.before
}

struct Writer<'a, 'g> {
    options: &'a Options,
    buffers: &'a mut Buffers<'g>,
    /// What runs once, before the loop or the branches.
    before: Vec<Step>,
}

impl Writer<'_, '_> {
    fn scan(&mut self, scan: Scan, body: &Lowered, mut args: Vec<BufferId>, results: &[BufferId]) -> Flow<Step> {
        let (position, flag) = (self.buffers.add_shared(DType::I64, []), self.buffers.add_shared(DType::Bool, []));
        self.buffers.tables.counters.insert(position, scan.len);
        let (first, end, step) = if scan.reverse { (scan.len as i64 - 1, -1, -1) } else { (0, scan.len as i64, 1) };
        let cell = |buffer| Address::new(buffer, Affine::default());
        // Stores the result of an operation on the position and a number.
        let with_position = |dtype, operation, number: i64, result| {
            let operands = [Inst::Load(DType::I64, cell(position)), Inst::Literal(Scalar::I64(number))];
            let rest = [Inst::Apply(dtype, operation, smallvec![Reg(0), Reg(1)]), Inst::Store(cell(result), Reg(2))];
            Stmt::Lanes(None, [operands, rest].concat())
        };
        let reset = Stmt::Lanes(None, vec![Inst::Literal(Scalar::I64(first)), Inst::Store(cell(position), Reg(0))]);
        self.start(&mut args[..scan.carries], results, vec![reset]);

        args.push(position);
        let (mut steps, outputs) = self.subgraph(body, &args, Some(scan.carries));
        let rows = (0..results.len()).map(|result| (result >= scan.carries).then_some(position));
        let mut commit = self.copies(&outputs, results, rows);
        commit.push(with_position(DType::I64, Operation::Binary(Binary::Add), step, position));
        steps.push(kernel(commit));
        let test = vec![kernel(vec![with_position(DType::Bool, Operation::Compare(Compare::NotEqual), end, flag)])];
        Flow { is_loop: true, test, flag, bodies: [steps, Vec::new()] }
    }

    /// Copies a loop's initial state to its results, which hold the state from then on, and points `carried` at them.
    fn start(&mut self, carried: &mut [BufferId], results: &[BufferId], mut stmts: Vec<Stmt>) {
        stmts.extend(self.copies(carried, results, std::iter::repeat(None)));
        self.before.push(kernel(stmts));
        carried.copy_from_slice(&results[..carried.len()]);
    }

    /// The steps of a subgraph whose outputs go to `results`.
    fn commit(
        &mut self,
        body: &Lowered,
        args: &[BufferId],
        captures: Option<usize>,
        results: &[BufferId],
    ) -> Vec<Step> {
        let (mut steps, outputs) = self.subgraph(body, args, captures);
        steps.push(kernel(self.copies(&outputs, results, std::iter::repeat(None))));
        steps
    }

    /// The steps of a subgraph, and the buffers of its outputs. No other buffer takes the place of one of its pads
    /// while it runs, so their borders are zeroed only once.
    fn subgraph(&mut self, body: &Lowered, args: &[BufferId], captures: Option<usize>) -> (Vec<Step>, Vec<BufferId>) {
        let types = body.graph.output_values().map(|value| body.graph.ty(value));
        let outputs = types.map(|ty| self.buffers.add_shared(ty.dtype, &ty.shape)).collect();
        let ports = Ports { inputs: args.to_vec(), outputs, captures };
        let mut steps = super::steps(body, &ports, self.options, self.buffers.tables);
        self.before.extend(self.buffers.tables.hoisted.drain(..).map(Step::Kernel));
        self.before.extend(steps.extract_if(.., |step| matches!(step, Step::Border(..))));
        (steps, ports.outputs)
    }

    /// Copies each buffer of `from` to its partner in `to`. Where `rows` gives a buffer, that holds the number of the
    /// row to write.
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
            if size <= self.options.target.max_unrolled_copy {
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

/// The loop or branch as a single kernel; or unchanged, if one of its steps needs threads or a library.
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
