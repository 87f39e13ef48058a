//! Fewer run-time checks. A loop that may return early is not vectorised, and a check that is repeated is noise.

use super::code::{Element, Expression, Holder, Name, Statement};
use crate::kernel::Operation;

/// For how many statements a check is remembered. This bounds the time.
const MEMORY: usize = 64;

/// Takes the checks that are the same in every trip out of a loop's body. It has at least one trip, so they can go first.
pub(super) fn hoisted(counter: &Name, body: &mut Vec<Statement>) -> Vec<Statement> {
    let is_invariant = |it: &Statement| !it.reads(counter) && checked(it).is_some_and(|holder| !writes(body, holder));
    let mut flags = Vec::from_iter(body.iter().map(is_invariant)).into_iter();
    body.extract_if(.., |_| flags.next() == Some(true)).collect()
}

/// Drops the checks that have been made already, of values that have not changed since.
pub(super) fn without_repeats(statements: Vec<Statement>) -> Vec<Statement> {
    let (mut kept, mut passed) = (Vec::new(), Vec::<usize>::new());
    for statement in statements {
        let is_same = |&earlier: &usize| match (&kept[earlier], &statement) {
            (Statement::Require(a, x), Statement::Require(b, y)) => a == b && x == y,
            _ => false,
        };
        if !passed.iter().any(is_same) {
            let changes = |holder| writes(std::slice::from_ref(&statement), holder);
            passed.retain(|&earlier| kept.len() - earlier < MEMORY && !checked(&kept[earlier]).is_some_and(changes));
            passed.extend(checked(&statement).map(|_| kept.len()));
            kept.push(statement);
        }
    }
    kept
}

/// What a statement checks, if it is a check of a plain element.
fn checked(statement: &Statement) -> Option<&Holder> {
    let Statement::Require(_, value) = statement else { return None };
    match if let Expression::Apply(_, Operation::Cast, narrow) = value { &narrow[0] } else { value } {
        Expression::Element(Element { of, index, .. }) if index.computed.is_none() => Some(of),
        _ => None,
    }
}

fn writes(statements: &[Statement], holder: &Holder) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::Let(name, _) | Statement::Variable(name, _) => matches!(holder, Holder::Scalar(it) if it == name),
        Statement::Assign(target, _) => target.of == *holder,
        Statement::For(_, body) => writes(body, holder),
        Statement::While(first, _, second) | Statement::If(_, [first, second]) => {
            writes(first, holder) || writes(second, holder)
        }
        Statement::Array(..) | Statement::Require(..) | Statement::Comment(_) | Statement::Blank => false,
    })
}
