//! The threads that help with large kernels.
//!
//! This is not rayon because a runner's calls must not allocate, and rayon's queue for work from outside its pool
//! allocates a block every 63 jobs. The caller takes tasks too, so a late helper only means less help.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

/// How long a helper looks for the next kernel before it sleeps. Waking takes longer than many kernels do.
const SPINS: usize = 2000;

/// Helpers live as long as the process, so a wild request does not get all it asks for.
const MAX_THREADS_A_CORE: usize = 4;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

struct Board {
    job: Option<Job<'static>>,
    /// How many more helpers may join the job.
    seats: usize,
    helpers: usize,
}

static BOARD: Mutex<Board> = Mutex::new(Board { job: None, seats: 0, helpers: 0 });
static POSTED: Condvar = Condvar::new();
/// Counts the jobs posted, for helpers to watch without the lock.
static JOBS: AtomicUsize = AtomicUsize::new(0);
/// The helpers that are inside the job.
static BUSY: AtomicUsize = AtomicUsize::new(0);
/// Held by the call that is using the helpers.
static IN_USE: Mutex<()> = Mutex::new(());

pub(crate) static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

fn board() -> MutexGuard<'static, Board> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts helpers until `threads` can work together, or the system refuses.
pub(crate) fn prepare(threads: usize) {
    let mut board = board();
    while board.helpers + 1 < threads.min(MAX_THREADS_A_CORE * *CORES) {
        let (started, has_started) = std::sync::mpsc::channel::<()>();
        let helper = move || {
            drop(started);
            help();
        };
        if thread::Builder::new().name("egrad".into()).spawn(helper).is_err() {
            return;
        }
        // A thread allocates while it starts, which should not happen during a call.
        let _ = has_started.recv();
        board.helpers += 1;
    }
}

/// Runs `task` for each number below `tasks`, on at most `threads` threads, and returns when all are done.
/// Its second argument is the thread's seat: a number below `threads` that no other has meanwhile.
pub(crate) fn for_each(tasks: usize, threads: usize, task: &(dyn Fn(usize, usize) + Sync)) {
    // While another call has the helpers, the cores are busy anyway.
    let Some(_helpers) = (threads.min(tasks) > 1).then(|| IN_USE.try_lock().ok()).flatten() else {
        return (0..tasks).for_each(|number| task(number, 0));
    };
    let next = AtomicUsize::new(0);
    let numbers =
        || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&number| number < tasks);
    let job = |seat| numbers().for_each(|number| task(number, seat));
    let _posting = Posting;
    {
        let mut board = board();
        // SAFETY: dropping `_posting`, which happens before `job` and `next` go, takes the job off the board and waits
        // for every helper that has joined it.
        board.job = Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(&job) });
        board.seats = threads.min(tasks) - 1;
        JOBS.fetch_add(1, Ordering::Relaxed);
    }
    POSTED.notify_all();
    job(0);
}

struct Posting;

impl Drop for Posting {
    fn drop(&mut self) {
        board().job = None;
        while BUSY.load(Ordering::Acquire) > 0 {
            thread::yield_now();
        }
    }
}

fn help() {
    let mut seen = 0;
    loop {
        let is_new = || JOBS.load(Ordering::Relaxed) != seen;
        (0..SPINS).take_while(|_| !is_new()).for_each(|_| std::hint::spin_loop());
        let mut board = POSTED.wait_while(board(), |_| !is_new()).unwrap_or_else(PoisonError::into_inner);
        seen = JOBS.load(Ordering::Relaxed);
        if let Some(job) = board.job.filter(|_| board.seats > 0) {
            let seat = board.seats;
            board.seats -= 1;
            BUSY.fetch_add(1, Ordering::Relaxed);
            drop(board);
            job(seat);
            BUSY.fetch_sub(1, Ordering::Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_even_when_callers_compete() {
        prepare(3);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for tasks in 0..200 {
                        let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                        for_each(tasks, 3, &|task, _| _ = runs[task].fetch_add(1, Ordering::Relaxed));
                        assert!(runs.iter().all(|runs| runs.load(Ordering::Relaxed) == 1));
                    }
                });
            }
        });
    }
}
