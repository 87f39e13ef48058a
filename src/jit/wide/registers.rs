//! Register allocation for one block. When no register is free, the value whose next use is furthest away leaves, which takes
//! linear time and on straight-line code is close to the best that can be done (Belady's rule).

use smallvec::SmallVec;

use super::block::{Node, Place, Transfer, Value};
use super::isa::Width;
use super::opcodes::{Layout, Opcode};

/// A node with its places decided.
pub(super) enum Step {
    /// At least one of the two is a register.
    Move {
        to: Place,
        from: Place,
        width: Width,
    },
    /// The operands are in the order of the opcode's layout of this number.
    Compute {
        opcode: Opcode,
        width: Width,
        layout: usize,
        result: Option<u8>,
        operands: SmallVec<[Place; 4]>,
    },
    Transfer(Transfer),
    Locate(usize),
}

/// The steps of a block, in the first `registers` registers, and the number of frame slots after them. It spills from `slots` on.
pub(super) fn allocate(block: &[Node], registers: u8, slots: usize) -> (Vec<Step>, usize) {
    let mut uses: Vec<SmallVec<[usize; 2]>> = vec![SmallVec::new(); block.len()];
    for (position, node) in block.iter().enumerate().rev() {
        if node.has_effect() || !uses[position].is_empty() {
            node.operands().iter().for_each(|operand| uses[operand.0].push(position));
        }
    }
    let mut allocator = Allocator {
        block,
        uses,
        homes: vec![None; block.len()],
        holders: vec![None; registers.into()],
        in_use: 0,
        first_spill: slots,
        slots,
        free_slots: Vec::new(),
        steps: Vec::new(),
    };
    for (position, node) in block.iter().enumerate() {
        if node.has_effect() || !allocator.uses[position].is_empty() {
            allocator.node(Value(position), node);
        }
    }
    (allocator.steps, allocator.slots)
}

struct Allocator<'b> {
    block: &'b [Node],
    /// The positions at which each value is still to be used, the next one last.
    uses: Vec<SmallVec<[usize; 2]>>,
    /// Where each value is besides any register that holds it.
    homes: Vec<Option<Place>>,
    /// The value in each register.
    holders: Vec<Option<Value>>,
    /// A bit for each register that the current node needs.
    in_use: u32,
    first_spill: usize,
    slots: usize,
    free_slots: Vec<usize>,
    steps: Vec<Step>,
}

impl Allocator<'_> {
    fn node(&mut self, value: Value, node: &Node) {
        node.operands().iter().for_each(|operand| _ = self.uses[operand.0].pop());
        self.in_use = node.operands().iter().filter_map(|&it| self.register_of(it)).fold(0, |all, it| all | 1 << it);
        match *node {
            Node::At(place, _) => self.homes[value.0] = Some(place),
            Node::Transfer(transfer) => self.steps.push(Step::Transfer(transfer)),
            Node::Locate(stream) => self.steps.push(Step::Locate(stream)),
            Node::Store(to, width, stored) => {
                let from = if let Place::Register(_) = to { self.place_of(stored) } else { self.in_register(stored) };
                self.steps.push(Step::Move { to, from, width });
                self.release(&[stored]);
            }
            Node::Compute(opcode, width, ref operands) => self.compute(value, opcode, width, operands),
        }
    }

    fn compute(&mut self, value: Value, opcode: Opcode, width: Width, args: &[Value]) {
        let cheapest = opcode.layouts.iter().enumerate().min_by_key(|(_, layout)| self.moves(layout, args));
        let (number, layout) = cheapest.expect("an opcode has a layout");
        let mut operands = SmallVec::new();
        for (position, &arg) in layout.order.iter().map(|&it| &args[it]).enumerate().skip(layout.is_tied.into()) {
            // An element that is used again is worth a register. A constant's load costs nothing extra as an operand.
            let is_wanted_again = matches!(self.place_of(arg), Place::Elements { .. }) && !self.uses[arg.0].is_empty();
            let stays = layout.memory == Some(position) && (layout.needs_memory || !is_wanted_again);
            operands.push(if stays { self.place_of(arg) } else { self.in_register(arg) });
        }
        let overwritten = layout.is_tied.then(|| self.expendable_copy(args[layout.order[0]]));
        // A slot that is free from now on must not be spilled to before the instruction has read it.
        let result = opcode.result.map(|_| {
            overwritten.or_else(|| args.iter().find_map(|&it| self.expendable(it))).unwrap_or_else(|| self.vacate())
        });
        self.release(args);
        operands.insert_many(0, overwritten.map(Place::Register));
        result.into_iter().for_each(|register| self.holders[usize::from(register)] = Some(value));
        self.steps.push(Step::Compute { opcode, width, layout: number, result, operands });
    }

    /// How many loads and copies a layout would take.
    fn moves(&self, layout: &Layout, args: &[Value]) -> usize {
        let needs_move = |(position, &arg): (usize, &usize)| match position {
            0 if layout.is_tied => self.expendable(args[arg]).is_none(),
            _ => layout.memory != Some(position) && !matches!(self.place_of(args[arg]), Place::Register(_)),
        };
        layout.order.iter().enumerate().filter(|&it| needs_move(it)).count()
    }

    fn width_of(&self, value: Value) -> Width {
        match self.block[value.0] {
            Node::At(_, width) | Node::Compute(_, width, _) => width,
            Node::Store(..) | Node::Transfer(_) | Node::Locate(_) => unreachable!("only values are read"),
        }
    }

    fn register_of(&self, value: Value) -> Option<u8> {
        self.holders.iter().position(|&holder| holder == Some(value)).map(|register| register as u8)
    }

    fn place_of(&self, value: Value) -> Place {
        self.register_of(value).map(Place::Register).or(self.homes[value.0]).expect("a live value is somewhere")
    }

    /// The register of a value that is not used again.
    fn expendable(&self, value: Value) -> Option<u8> {
        self.register_of(value).filter(|_| self.uses[value.0].is_empty())
    }

    fn expendable_copy(&mut self, value: Value) -> u8 {
        self.expendable(value).unwrap_or_else(|| self.copy_to_register(value))
    }

    fn in_register(&mut self, value: Value) -> Place {
        if let place @ Place::Register(_) = self.place_of(value) {
            return place;
        }
        let register = self.copy_to_register(value);
        self.holders[usize::from(register)] = Some(value);
        Place::Register(register)
    }

    fn copy_to_register(&mut self, value: Value) -> u8 {
        let (from, register) = (self.place_of(value), self.vacate());
        self.steps.push(Step::Move { to: Place::Register(register), from, width: self.width_of(value) });
        register
    }

    /// A free register, for the current node.
    fn vacate(&mut self) -> u8 {
        let next_use = |register: &usize| {
            self.holders[*register].map_or(usize::MAX, |it| self.uses[it.0].last().map_or(usize::MAX, |&at| at))
        };
        let candidates = (0..self.holders.len()).rev().filter(|register| self.in_use & 1 << register == 0);
        let register = candidates.max_by_key(next_use).expect("no instruction needs all registers");
        if let Some(value) = self.holders[register].take().filter(|value| self.homes[value.0].is_none()) {
            let slot = self.free_slots.pop().unwrap_or(self.slots);
            self.slots = self.slots.max(slot + 1);
            self.homes[value.0] = Some(Place::Frame(slot));
            let (from, width) = (Place::Register(register as u8), self.width_of(value));
            self.steps.push(Step::Move { to: Place::Frame(slot), from, width });
        }
        self.in_use |= 1 << register;
        register as u8
    }

    /// Frees the registers and the slots of those values that are not used again.
    fn release(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|value| self.uses[value.0].is_empty()) {
            self.holders.iter_mut().for_each(|holder| _ = holder.take_if(|held| *held == value));
            if let Some(Place::Frame(slot)) = self.homes[value.0].take()
                && slot >= self.first_spill
            {
                self.free_slots.push(slot);
            }
        }
    }
}
