//! Refuses a text with too many ops before its tokens, its syntax tree and its graph have taken the memory for them.
//! The counts here are estimates from below; the builder has the exact one.

use super::lexer::{Kind, Lexer};
use super::source::Source;
use crate::error::{Result, error};
use crate::ir::MAX_NODES;

/// Whatever continues an operand makes an op: an operator, a factor, an argument or a subscript. So does a number in
/// arithmetic, unless it is an exponent.
pub(super) fn check_formula(source: Source<'_>) -> Result<()> {
    let mut previous = Kind::Newline;
    let mut is_number_pending = false;
    check(source, |kind| {
        let follows_operand =
            !matches!(previous, Kind::Symbol(_) | Kind::Newline) || matches!(previous, Kind::Symbol(")" | "]" | ".T"));
        let continues = follows_operand && !matches!(kind, Kind::Newline | Kind::Symbol(")" | "]" | "," | ":" | "="));
        let is_number = matches!(kind, Kind::Number(_));
        let is_right_number = is_number && matches!(previous, Kind::Symbol("+" | "*" | "/"));
        let ops = usize::from(continues) + usize::from(continues && is_number_pending) + usize::from(is_right_number);
        is_number_pending = is_number && !is_right_number && previous != Kind::Symbol("^");
        previous = kind;
        ops
    })
}

/// Each definition makes an op. Only its `=` comes after a `]`, that of its type.
pub(super) fn check_graph_text(source: Source<'_>) -> Result<()> {
    let mut previous = Kind::Newline;
    check(source, |kind| {
        let is_definition = previous == Kind::Symbol("]") && kind == Kind::Symbol("=");
        previous = kind;
        usize::from(is_definition)
    })
}

fn check<'t>(source: Source<'t>, mut ops_of: impl FnMut(Kind<'t>) -> usize) -> Result<()> {
    // An op takes at least a byte to write.
    if source.text.len() <= MAX_NODES {
        return Ok(());
    }
    let mut ops = 0;
    for token in Lexer::new(source) {
        ops += ops_of(token?.kind);
        if ops > MAX_NODES {
            return Err(error!(
                Limit,
                "a graph has at most {MAX_NODES} ops, and this text has more; use tensors for long sums"
            ));
        }
    }
    Ok(())
}
