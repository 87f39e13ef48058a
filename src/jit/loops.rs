//! A kernel's statements as one Cranelift function: its outer loops, addresses and calls.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, MemFlagsData, SigRef, Signature, StackSlotData, StackSlotKind, Type, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::JITModule;
use cranelift_module::Module;
use rustc_hash::FxHashMap;

use super::operations::Order;
use super::target::Vectors;
use super::transpose::Transposition;
use super::{lanes, product};
use crate::data::DType;
use crate::error::{Error, Result};
use crate::kernel::{Address, Affine, Extent, Flow, Loop, Program, SiteId, Stmt, Var};

/// A register and a displacement, as loads and stores take them.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub base: Value,
    pub bytes: i64,
}

impl Pointer {
    pub fn offset(self, bytes: i64) -> Self {
        Self { bytes: self.bytes + bytes, ..self }
    }
}

/// Writes one function.
pub(super) struct Emitter<'a> {
    pub b: FunctionBuilder<'a>,
    pub program: &'a Program,
    pub module: &'a mut JITModule,
    pub vectors: Vectors,
    pub has_fma: bool,
    /// On x86 without AVX.
    pub is_sse: bool,
    pub is_x86: bool,
    pub parameters: Vec<Value>,
    /// The text of each leaf that the function calls, if that is wanted.
    pub leaves: Option<Vec<String>>,
    /// The first error, which [`finish`](Self::finish) reports.
    pub error: Option<Error>,
    /// The step of the loop over blocks, or 0.
    pub block: usize,
    /// Outermost first.
    vars: Vec<(Var, Value)>,
    /// The entries of the table that the current statement has loaded.
    slots: FxHashMap<usize, Value>,
    signatures: FxHashMap<Type, SigRef>,
    failure: Option<Block>,
}

/// The positions of the parameters of an [`Entry`](super::executable).
const TABLE: usize = 0;
const TASK: usize = 1;
const LOCAL: usize = 2;
const OFFENDER: usize = 3;

impl<'a> Emitter<'a> {
    /// `function` must have its signature already.
    pub fn new(
        program: &'a Program,
        module: &'a mut JITModule,
        vectors: Vectors,
        function: &'a mut Function,
        context: &'a mut FunctionBuilderContext,
    ) -> Self {
        let mut b = FunctionBuilder::new(function, context);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let (is_x86, flags) = (module.isa().name() == "x64", module.isa().isa_flags());
        let lacks = |name| is_x86 && !flags.iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
        Self {
            parameters: b.block_params(entry).to_vec(),
            b,
            program,
            module,
            vectors,
            has_fma: !lacks("has_fma"),
            is_sse: lacks("has_avx"),
            is_x86,
            leaves: None,
            error: None,
            block: 0,
            vars: Vec::new(),
            slots: FxHashMap::default(),
            signatures: FxHashMap::default(),
            failure: None,
        }
    }

    /// Writes `stmts` as the body of an [`Entry`](super::executable).
    pub fn kernel(&mut self, stmts: &[Stmt]) {
        self.trip(Var::TASK, self.parameters[TASK], stmts);
        let success = self.int(0);
        self.b.ins().return_(&[success]);
        if let Some(failure) = self.failure {
            self.b.switch_to_block(failure);
            let &[site, value] = self.b.block_params(failure) else { unreachable!("declared with the block") };
            self.b.ins().store(MemFlagsData::trusted(), value, self.parameters[OFFENDER], 0);
            self.b.ins().return_(&[site]);
        }
    }

    /// Returns the text of the leaves.
    pub fn finish(mut self) -> Result<Vec<String>> {
        self.b.seal_all_blocks();
        self.b.finalize(self.module.isa().frontend_config());
        self.error.map_or(Ok(self.leaves.unwrap_or_default()), Err)
    }

    /// Whether the elementary functions are egrad's own, and not `libm`'s.
    pub fn has_elementary(&self) -> bool {
        self.has_fma && self.vectors != Vectors::Baseline
    }

    fn stmts(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            self.slots.clear();
            match stmt {
                _ if let Some(transposition) = Transposition::of(stmt) => transposition.translate(self),
                Stmt::Loop(Loop { var, extent, step }, body) => {
                    self.block = if *var == Var::BLOCK { *step } else { self.block };
                    let trip = |f: &mut Self, index| f.trip(*var, index, body);
                    let (start, end) = (self.int(0), self.extent(extent));
                    if extent.max <= *step {
                        trip(self, start)
                    } else {
                        _ = self.repeat(start, end, *step, false, trip)
                    }
                }
                Stmt::Jammed { over: Loop { var, extent, step }, unrolled, remainder } => {
                    let (start, end) = (self.int(0), self.extent(extent));
                    let last = self.b.ins().iadd_imm_s(end, 1 - *step as i64);
                    let rest = self.repeat(start, last, *step, true, |f, index| f.trip(*var, index, unrolled));
                    self.repeat(rest, end, 1, true, |f, index| f.trip(*var, index, remainder));
                }
                Stmt::Flow(flow) => self.flow(flow),
                Stmt::Lanes(lanes, insts) => lanes::translate(self, lanes.as_ref(), insts),
                Stmt::Product(product) => product::translate(self, product),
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

    /// Covers an extent with strips: as many of the first of the `widths` as fit, then of the next, down to the last,
    /// which is 1. `body` gets each strip's start and width.
    pub fn strips(&mut self, extent: &Extent, widths: &[usize], mut body: impl FnMut(&mut Self, Value, usize)) {
        // `left` is the most positions that may be left.
        let (mut index, end, mut left) = (self.int(0), self.extent(extent), extent.max);
        for &width in widths {
            if left >= width {
                let last = self.b.ins().iadd_imm_s(end, 1 - width as i64);
                index = self.repeat(index, last, width, !extent.is_fixed(), |f, index| body(f, index, width));
                left = if extent.is_fixed() { left % width } else { width - num_integer::gcd(width, extent.granule) };
            }
        }
    }

    /// `pointer`, after `index` steps of so many bytes.
    pub fn stepped(&mut self, pointer: Pointer, index: Value, stride: i64) -> Pointer {
        Pointer { base: self.add_multiple(pointer.base, index, stride), ..pointer }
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
        let start = slot.map_or(self.parameters[LOCAL], |slot| self.slot(slot));
        Pointer {
            base: self.add_terms(start, &address.offset, size),
            bytes: offset as i64 + address.offset.constant * size,
        }
    }

    fn slot(&mut self, slot: usize) -> Value {
        let start = self.slots.get(&slot).copied().unwrap_or_else(|| {
            let entry = self.displaced(Pointer { base: self.parameters[TABLE], bytes: 8 * slot as i64 });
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

    /// Calls a function of two floats.
    pub fn call(&mut self, target: *const (), args: [Value; 2]) -> Value {
        let ty = self.b.func.dfg.value_type(args[0]);
        let signature = *self.signatures.entry(ty).or_insert_with(|| {
            let mut signature = Signature::new(self.b.func.signature.call_conv);
            (signature.params, signature.returns) = (vec![AbiParam::new(ty); 2], vec![AbiParam::new(ty)]);
            self.b.import_signature(signature)
        });
        let target = self.int(target.expose_provenance() as i64);
        let call = self.b.ins().call_indirect(signature, target, &args);
        self.b.inst_results(call)[0]
    }

    /// Calls a leaf on these values of its arguments, and returns the memory in which it has left its totals.
    #[cfg(target_arch = "x86_64")]
    pub fn call_leaf(&mut self, leaf: &super::inner_loop::Leaf, arguments: &[Value]) -> Result<Value> {
        use super::failure;
        let mut signature = Signature::new(cranelift_codegen::isa::CallConv::SystemV);
        signature.params.push(AbiParam::new(I64));
        let id = self.module.declare_anonymous_function(&signature).map_err(failure)?;
        self.module.define_function_bytes(id, super::wide::ALIGNMENT, &leaf.bytes, &[]).map_err(failure)?;
        let callee = self.module.declare_func_in_func(id, self.b.func);
        // The module's memory may be in pieces that are too far apart for a relative call.
        self.b.func.dfg.ext_funcs[callee].colocated = false;
        if let (Some(leaves), Some(text)) = (&mut self.leaves, &leaf.listing) {
            leaves.push(format!("\n; wide loop {}, {text}", leaves.len()));
        }

        let memory = self.stack_memory(8 * arguments.len());
        for (position, &value) in arguments.iter().enumerate() {
            self.store(value, Pointer { base: memory, bytes: 8 * position as i64 });
        }
        self.b.ins().call(callee, &[memory]);
        Ok(memory)
    }

    pub fn stack_memory(&mut self, bytes: usize) -> Value {
        let slot = self.b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, 4));
        self.b.ins().stack_addr(I64, slot, 0)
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
