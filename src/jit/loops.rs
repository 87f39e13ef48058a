//! A kernel's statements as one Cranelift function: its outer loops, addresses and calls.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, MemFlagsData, SigRef, Signature, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use rustc_hash::FxHashMap;

use super::lanes;
use super::operations::Order;
use crate::data::DType;
use crate::kernel::{Address, Affine, Extent, Flow, Loop, Program, SiteId, Stmt, Var};

/// Writes `stmts` into `function`, with the signature of an [`Entry`](super::executable).
pub(super) fn translate(
    program: &Program,
    stmts: &[Stmt],
    isa: &dyn TargetIsa,
    is_baseline: bool,
    function: &mut Function,
    context: &mut FunctionBuilderContext,
) {
    function.signature.params = vec![AbiParam::new(I64); 4];
    function.signature.returns = vec![AbiParam::new(I64)];
    let mut b = FunctionBuilder::new(function, context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let &[table, task, local, offender] = b.block_params(entry) else { unreachable!("declared above") };
    let is_x86 = isa.name() == "x64";
    let lacks = |name| is_x86 && !isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
    let mut f = Emitter {
        b,
        program,
        has_fma: !lacks("has_fma"),
        is_sse: lacks("has_avx"),
        is_baseline,
        is_x86,
        table,
        local,
        vars: vec![(Var::TASK, task)],
        slots: FxHashMap::default(),
        signatures: FxHashMap::default(),
        failure: None,
    };
    f.stmts(stmts);
    let success = f.int(0);
    f.b.ins().return_(&[success]);
    if let Some(failure) = f.failure {
        f.b.switch_to_block(failure);
        let &[site, value] = f.b.block_params(failure) else { unreachable!("declared with the block") };
        f.b.ins().store(MemFlagsData::trusted(), value, offender, 0);
        f.b.ins().return_(&[site]);
    }
    f.b.seal_all_blocks();
    f.b.finalize(isa.frontend_config());
}

/// A register and a displacement, as loads and stores take them.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub base: Value,
    pub bytes: i64,
}

pub(super) struct Emitter<'a> {
    pub b: FunctionBuilder<'a>,
    pub program: &'a Program,
    pub has_fma: bool,
    /// On x86 without AVX.
    pub is_sse: bool,
    pub is_baseline: bool,
    pub is_x86: bool,
    table: Value,
    local: Value,
    /// Outermost first.
    vars: Vec<(Var, Value)>,
    /// The entries of the table that the current statement has loaded.
    slots: FxHashMap<usize, Value>,
    signatures: FxHashMap<Type, SigRef>,
    failure: Option<Block>,
}

impl Emitter<'_> {
    fn stmts(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            self.slots.clear();
            match stmt {
                Stmt::Loop(Loop { var, extent, step }, body) => {
                    let trip = |f: &mut Self, index| f.trip(*var, index, body);
                    let (start, end) = (self.int(0), self.extent(extent));
                    if extent.max <= *step {
                        trip(self, start)
                    } else {
                        _ = self.repeat(start, end, *step, false, trip)
                    }
                }
                Stmt::Jammed(Loop { var, extent, step }, [several, one]) => {
                    let (start, end) = (self.int(0), self.extent(extent));
                    let last = self.b.ins().iadd_imm_s(end, 1 - *step as i64);
                    let rest = self.repeat(start, last, *step, true, |f, index| f.trip(*var, index, several));
                    self.repeat(rest, end, 1, true, |f, index| f.trip(*var, index, one));
                }
                Stmt::Flow(flow) => self.flow(flow),
                Stmt::Lanes(lanes, insts) => lanes::translate(self, lanes.as_ref(), insts),
            }
        }
    }

    fn trip(&mut self, var: Var, index: Value, body: &[Stmt]) {
        self.vars.push((var, index));
        self.stmts(body);
        self.vars.pop();
    }

    fn flow(&mut self, Flow { is_loop, test, flag, bodies }: &Flow<Stmt>) {
        let [head, if_true, if_false, exit] = [(); 4].map(|()| self.b.create_block());
        self.b.ins().jump(head, &[]);
        self.b.switch_to_block(head);
        self.stmts(test);
        self.slots.clear();
        let flag = self.pointer(&Address::new(*flag, Affine::default()));
        let holds = self.load_element(DType::Bool, flag, Order::Fixed);
        self.b.ins().brif(holds, if_true, &[], if_false, &[]);
        for (block, body, next) in
            [(if_true, &bodies[0], if *is_loop { head } else { exit }), (if_false, &bodies[1], exit)]
        {
            self.b.switch_to_block(block);
            self.stmts(body);
            self.b.ins().jump(next, &[]);
        }
        self.b.switch_to_block(exit);
    }

    /// Runs `body` from `start` in steps of `step` while below `end`, and returns the index that it stops at.
    /// Unless `may_skip`, it runs at least once.
    pub fn repeat(
        &mut self,
        start: Value,
        end: Value,
        step: usize,
        may_skip: bool,
        body: impl FnOnce(&mut Self, Value),
    ) -> Value {
        self.advance(start, end, may_skip, |f, index| {
            body(f, index);
            f.b.ins().iadd_imm_s(index, step as i64)
        })
    }

    /// As [`repeat`](Self::repeat), with a `body` that returns the next index.
    pub fn advance(
        &mut self,
        start: Value,
        end: Value,
        may_skip: bool,
        body: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let [head, exit] = [(); 2].map(|()| self.b.create_block());
        let [index, last] = [head, exit].map(|block| self.b.append_block_param(block, I64));
        let branch = |f: &mut Self, index: Value| {
            let goes_on = f.b.ins().icmp(IntCC::SignedLessThan, index, end);
            f.b.ins().brif(goes_on, head, &[index.into()], exit, &[index.into()]);
        };
        if may_skip {
            branch(self, start);
        } else {
            self.b.ins().jump(head, &[start.into()]);
        }
        self.b.switch_to_block(head);
        let next = body(self, index);
        branch(self, next);
        self.b.switch_to_block(exit);
        last
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.b.ins().iconst(I64, value)
    }

    pub fn extent(&mut self, extent: &Extent) -> Value {
        let max = self.int(extent.max as i64);
        extent.limits.iter().fold(max, |least, limit| {
            let limit = self.affine(limit);
            self.b.ins().smin(least, limit)
        })
    }

    /// The value of `affine` at the first lane.
    pub fn affine(&mut self, affine: &Affine) -> Value {
        let constant = self.int(affine.constant);
        self.add_terms(constant, affine, 1)
    }

    /// Where `address` is at the first lane, not counting an indirect index.
    pub fn pointer(&mut self, address: &Address) -> Pointer {
        let (slot, offset) = self.program.locate(address.buffer);
        let size = self.program.buffer(address.buffer).ty.dtype.size() as i64;
        let start = slot.map_or(self.local, |slot| self.slot(slot));
        Pointer {
            base: self.add_terms(start, &address.offset, size),
            bytes: offset as i64 + address.offset.constant * size,
        }
    }

    fn slot(&mut self, slot: usize) -> Value {
        let start = self.slots.get(&slot).copied().unwrap_or_else(|| {
            let entry = self.displaced(Pointer { base: self.table, bytes: 8 * slot as i64 });
            self.b.ins().load(I64, MemFlagsData::trusted().with_readonly().with_can_move(), entry.0, entry.1)
        });
        *self.slots.entry(slot).or_insert(start)
    }

    /// Outermost variable first, so that Cranelift can hoist each partial sum out of the loops inside.
    fn add_terms(&mut self, start: Value, affine: &Affine, scale: i64) -> Value {
        (0..self.vars.len()).fold(start, |sum, depth| {
            let (var, value) = self.vars[depth];
            self.add_multiple(sum, value, affine.coefficient(var) * scale)
        })
    }

    pub fn add_multiple(&mut self, sum: Value, index: Value, factor: i64) -> Value {
        if factor == 0 {
            return sum;
        }
        let multiple = self.b.ins().imul_imm_s(index, factor);
        self.b.ins().iadd(sum, multiple)
    }

    /// The pointer with a displacement that fits an instruction.
    pub fn displaced(&mut self, Pointer { base, bytes }: Pointer) -> (Value, i32) {
        i32::try_from(bytes).map_or_else(|_| (self.b.ins().iadd_imm_s(base, bytes), 0), |bytes| (base, bytes))
    }

    /// Calls a routine: on two floats, for a float; or on pointers and a length, for nothing.
    pub fn call(&mut self, target: *const (), args: &[Value]) -> Option<Value> {
        let ty = self.b.func.dfg.value_type(args[0]);
        let signature = *self.signatures.entry(ty).or_insert_with(|| {
            let mut signature = Signature::new(self.b.func.signature.call_conv);
            signature.params = vec![AbiParam::new(ty); args.len()];
            signature.returns.extend(ty.is_float().then(|| AbiParam::new(ty)));
            self.b.import_signature(signature)
        });
        let target = self.int(target.expose_provenance() as i64);
        let call = self.b.ins().call_indirect(signature, target, args);
        self.b.inst_results(call).first().copied()
    }

    /// Ends the kernel with `site`'s error unless `holds`.
    pub fn require(&mut self, holds: Value, site: SiteId, offender: Value) {
        let failure = *self.failure.get_or_insert_with(|| {
            let block = self.b.create_block();
            self.b.set_cold_block(block);
            (0..2).for_each(|_| _ = self.b.append_block_param(block, I64));
            block
        });
        let (next, code) = (self.b.create_block(), self.int(i64::from(site.0) + 1));
        self.b.ins().brif(holds, next, &[], failure, &[code.into(), offender.into()]);
        self.b.switch_to_block(next);
    }
}
