//! Fusion through reductions: groups sweeps into bands.
//!
//! It takes the items in an order in which they can run, and gives groups of them, again in such an order. A *band* is
//! a sequence of sweeps over the same rows, each of which reads only its own row of the others' results. All of them
//! can therefore run on one block of rows while that is in the cache. A softmax along rows is three sweeps (the
//! maximum, the exponentials with their sum, and the quotients) and one band.
//!
//! This is list scheduling. The smallest item that is ready goes next. If it is large enough, it is the *seed* of a
//! band, which is grown greedily for each choice of the seed's rows; the band with the greatest merit is kept.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocking::Blocking;
use super::buffers::Buffers;
use super::grain::Grain;
use super::items::{Item, Member};
use super::rows::Rows;
use super::sweep::Sweep;
use crate::kernel::{BufferId, Inst};
use crate::target::Target;

/// One item, by its position, or a band.
pub(super) enum Group {
    Alone(usize),
    Band(Vec<Member>),
}

/// The size of an item that can start a band, or else 0. Items are taken in this order, so that small sweeps and
/// unfused steps run before any band that may be waiting for them.
fn seed_size(item: &Item, target: &Target) -> usize {
    match item {
        Item::Sweep(sweep, _) if sweep.size() >= target.min_band_elements => sweep.size(),
        _ => 0,
    }
}

/// What writes a key of `delays` waits for what writes its value.
pub(super) fn group(
    items: &[Item],
    delays: &FxHashMap<BufferId, BufferId>,
    buffers: &Buffers,
    target: &Target,
) -> Vec<Group> {
    let (mut waiting, mut readers) = (Vec::new(), vec![Vec::new(); items.len()]);
    let mut writers = FxHashMap::<BufferId, Vec<usize>>::default();
    for (position, item) in items.iter().enumerate() {
        let mut sources = BTreeSet::new();
        item.for_each_access(|buffer, reads, writes| {
            let awaited = delays.get(&buffer).filter(|_| writes);
            sources.extend(awaited.and_then(|awaited| writers.get(awaited)).into_iter().flatten());
            let writers = writers.entry(buffer).or_default();
            if reads {
                sources.extend(writers.iter().filter(|&&writer| writer != position));
            }
            // An update waits for the earlier writers, so its own readers need only wait for it.
            if reads && writes {
                writers.clear();
            }
            if writes && writers.last() != Some(&position) {
                writers.push(position);
            }
        });
        waiting.push(sources.len());
        sources.into_iter().for_each(|source: usize| readers[source].push(position));
    }
    let ready = (0..items.len()).filter(|&it| waiting[it] == 0).map(|it| (seed_size(&items[it], target), it)).collect();
    let mut grouper = Grouper { items, buffers, target, readers, waiting, ready };
    std::iter::from_fn(|| grouper.next()).collect()
}

struct Grouper<'a, 'g> {
    items: &'a [Item],
    buffers: &'a Buffers<'g>,
    target: &'a Target,
    /// For each item, those that read what it writes.
    readers: Vec<Vec<usize>>,
    /// For each item, how many of those that it reads have not run.
    waiting: Vec<usize>,
    /// The items that can run, each after its [`seed_size`].
    ready: BTreeSet<(usize, usize)>,
}

impl Grouper<'_, '_> {
    fn next(&mut self) -> Option<Group> {
        let &(size, seed) = self.ready.first()?;
        if size == 0 {
            self.mark_scheduled(seed);
            return Some(Group::Alone(seed));
        }
        let bands = Rows::of(self.items[seed].sweep()).into_iter().map(|rows| self.grow((seed, rows)));
        let merit = |band: &[Member]| Blocking::of(band, self.items, self.buffers, self.target).merit;
        let (_, best) = bands.map(|band| (merit(&band), band)).reduce(|a, b| if b.0 > a.0 { b } else { a })?;
        best.iter().for_each(|&(member, _)| self.mark_scheduled(member));
        Some(Group::Band(best))
    }

    /// Marks an item as scheduled, which may make its readers ready.
    fn mark_scheduled(&mut self, item: usize) {
        self.ready.remove(&(seed_size(&self.items[item], self.target), item));
        for &reader in &self.readers[item] {
            self.waiting[reader] -= 1;
            self.ready
                .extend((self.waiting[reader] == 0).then(|| (seed_size(&self.items[reader], self.target), reader)));
        }
    }

    /// The largest band that starts with `seed`. A scatter's rows are not those of its table, so it stays alone.
    fn grow(&self, seed: Member) -> Vec<Member> {
        if self.items[seed.0].sweep().scattered().is_some() {
            return vec![seed];
        }
        let limit = self.target.max_band_candidates;
        let others = self.ready.iter().map(|&(_, item)| item).filter(|&item| item != seed.0);
        let mut candidates: BTreeSet<_> = others.take(limit).collect();
        // `fed` counts, for each reader, how many of the items that it waits for are in the band.
        let (mut band, mut fed) = (Band::new(seed.1.len), FxHashMap::<usize, usize>::default());
        let (first, mut next) = (seed.0, Some(seed));
        while let Some((item, rows)) = next {
            candidates.remove(&item);
            band.add((item, rows), self.items[item].sweep());
            for &reader in &self.readers[item] {
                let fed = fed.entry(reader).or_default();
                *fed += 1;
                candidates.extend((*fed == self.waiting[reader]).then_some(reader));
            }
            next = candidates.iter().take(limit).find_map(|&it| {
                let shares_reader = self.readers[it].iter().any(|reader| fed.contains_key(reader));
                Some((it, band.admit(&self.items[it], shares_reader, self.buffers, self.target)?))
            });
        }
        // A huge result that the band cannot use is left to the band that can.
        let members: FxHashSet<_> = band.members.iter().map(|&(item, _)| item).collect();
        band.members.retain(|&(item, _)| {
            let (readers, huge) = (&self.readers[item], Huge::of(self.items[item].sweep(), self.buffers, self.target));
            let is_early = !readers.is_empty() && !readers.iter().any(|reader| members.contains(reader));
            item == first || !(is_early && matches!(huge, Some(Huge::Result)))
        });
        band.members
    }
}

/// A buffer of a sweep that is far larger than all its others, such as the product of a tall and a wide matrix.
enum Huge {
    Operand(BufferId),
    Result,
}

impl Huge {
    fn of(sweep: &Sweep, buffers: &Buffers, target: &Target) -> Option<Self> {
        let mut sizes: Vec<_> = sweep.accesses().map(|(inst, it)| (buffers.ty(it.buffer).bytes(), inst, it)).collect();
        sizes.sort_unstable_by_key(|&(bytes, ..)| bytes);
        let &[(other, ..), (largest, inst, address)] = sizes.last_chunk()?;
        (largest > target.max_block_bytes.max(other * target.min_saved_expansion))
            .then_some(if matches!(inst, Inst::Load(..)) { Self::Operand(address.buffer) } else { Self::Result })
    }
}

struct Band {
    rows: usize,
    members: Vec<Member>,
    instructions: usize,
    /// Of the largest member.
    elements: usize,
    /// For each buffer that is written, the stride of its rows, if all writes keep to their own.
    written: FxHashMap<BufferId, Option<usize>>,
    /// The buffers that the band walks through, each with its stride.
    walked: FxHashSet<(BufferId, i64)>,
}

impl Band {
    fn new(rows: usize) -> Self {
        Self {
            rows,
            members: Vec::new(),
            instructions: 0,
            elements: 0,
            written: FxHashMap::default(),
            walked: FxHashSet::default(),
        }
    }

    fn add(&mut self, (item, rows): Member, sweep: &Sweep) {
        for (inst, address) in sweep.accesses() {
            self.walked.extend(Some((address.buffer, rows.stride(sweep, address))).filter(|&(_, stride)| stride != 0));
            if !matches!(inst, Inst::Load(..)) {
                let stride = rows.align(sweep, address).map(|aligned| aligned.stride);
                self.written
                    .entry(address.buffer)
                    .and_modify(|it| *it = it.filter(|_| *it == stride))
                    .or_insert(stride);
            }
        }
        self.instructions += sweep.insts.len();
        self.elements = self.elements.max(sweep.size());
        self.members.push((item, rows));
    }

    /// The rows with which an item can join. It must read only its own row of the band's results, and to gain anything
    /// it must walk through one of the band's buffers in the same way. It `shares_reader` if what reads its result also reads the band's.
    fn admit(&self, item: &Item, shares_reader: bool, buffers: &Buffers, target: &Target) -> Option<Rows> {
        let Item::Sweep(sweep, _) = item else { return None };
        let fits = |rows: &Rows| {
            let is_safe = |inst: &Inst| match inst {
                Inst::Load(_, address) => self.written.get(&address.buffer).is_none_or(|&stride| {
                    stride.is_some() && rows.align(sweep, address).map(|aligned| aligned.stride) == stride
                }),
                // Products with one total all keep to the same rows of it, or all sum across the band's rows.
                Inst::Accumulate(_, address, _) => self
                    .written
                    .get(&address.buffer)
                    .is_none_or(|&stride| rows.align(sweep, address).map(|aligned| aligned.stride) == stride),
                _ => true,
            };
            let is_related = sweep.addresses().any(|it| self.walked.contains(&(it.buffer, rows.stride(sweep, it))));
            let wanted_tasks = (sweep.work(target) / target.task_work).min(target.min_member_tasks);
            let has_tasks =
                || wanted_tasks < 2 || rows.len / Grain::of(sweep, rows, buffers, target).least_task() >= wanted_tasks;
            // A small band must not make a far larger sweep walk down its columns.
            let is_natural =
                *rows.axes.start() == 0 || sweep.is_product || sweep.size() / target.max_member_growth <= self.elements;
            // If it stayed outside, a huge value would be stored.
            let saves_much = || match Huge::of(sweep, buffers, target) {
                Some(Huge::Operand(buffer)) => self.written.contains_key(&buffer),
                Some(Huge::Result) => shares_reader,
                None => false,
            };
            is_natural && sweep.insts.iter().all(is_safe) && (is_related && has_tasks() || saves_much())
        };
        let has_room =
            self.instructions + sweep.insts.len() <= target.max_band_instructions && sweep.scattered().is_none();
        Rows::of(sweep).into_iter().filter(|rows| has_room && rows.len == self.rows).find(fits)
    }
}
