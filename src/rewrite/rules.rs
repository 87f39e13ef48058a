//! The directed rules. Sums and products are left to the [normal form](super::algebra), since rules for associativity,
//! commutativity and distributivity never saturate.

use std::sync::LazyLock;

use egg::{ENodeOrVar, Id, Language, Pattern, PatternAst, Searcher, Subst, Var};

use super::term::{Build, EGraph, Term, equate};
use super::{Goal, Log, tensor_rules};
use crate::data::DType;
use crate::options::Math;

/// The most matches of one rule in one pass.
const MAX_MATCHES: usize = 2000;

/// What a rule promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    /// The same bits for every input, a NaN's payload aside.
    Exact,
    /// The same real number wherever the left side is defined.
    Algebra,
    /// As `Algebra`, but at some cost in range or accuracy, so it is used only for reading.
    Reading,
}

impl Tier {
    pub fn is_allowed(self, goal: Goal) -> bool {
        match goal {
            Goal::Speed(Math::Strict) => self == Self::Exact,
            Goal::Speed(_) => self <= Self::Algebra,
            Goal::Reading => true,
        }
    }
}

/// What must be known of `?x` for a rule to apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Guard {
    Always,
    Nonnegative,
}

use Guard::*;
use Tier::*;

/// Name, tier, guard, left side and right side. `?c` and `?d` are conditions; the other variables are floats.
#[rustfmt::skip]
pub(super) const TABLE: &[(&str, Tier, Guard, &str, &str)] = &[
    // Masks. None of these moves a factor out of a branch.
    ("where-not",       Exact,   Always, "(where (not ?c) ?x ?y)",                "(where ?c ?y ?x)"),
    ("where-then",      Exact,   Always, "(where ?c (where ?c ?x ?y) ?z)",        "(where ?c ?x ?z)"),
    ("where-else",      Exact,   Always, "(where ?c ?x (where ?c ?y ?z))",        "(where ?c ?x ?z)"),
    ("where-equal",     Exact,   Always, "(where ?c ?x ?x)",                      "?x"),
    ("where-sum",       Algebra, Always, "(+ (where ?c ?x 0) (where ?c ?y 0))",   "(where ?c (+ ?x ?y) 0)"),
    ("where-join",      Algebra, Always, "(+ (where ?c ?x 0) (where ?c 0 ?y))",   "(where ?c ?x ?y)"),
    ("where-join-else", Algebra, Always, "(+ (where ?c 0 ?y) (where ?c ?x 0))",   "(where ?c ?x ?y)"),
    ("where-add",       Reading, Always, "(+ (where ?c ?x ?y) (where ?c ?z ?w))", "(where ?c (+ ?x ?z) (+ ?y ?w))"),
    ("and-self",        Exact,   Always, "(and ?c ?c)",                           "?c"),
    ("and-again",       Exact,   Always, "(and (and ?c ?d) ?d)",                  "(and ?c ?d)"),
    ("or-self",         Exact,   Always, "(or ?c ?c)",                            "?c"),
    ("or-cases",        Exact,   Always, "(or (and ?c ?d) (and ?c (not ?d)))",    "?c"),
    ("or-cases-not",    Exact,   Always, "(or (and ?c (not ?d)) (and ?c ?d))",    "?c"),
    ("positive-or-nan", Exact,   Always, "(or (greater ?x 0) (singular (not_equal ?x ?x)))", "(not (less_equal ?x 0))"),

    // Signs.
    ("abs-abs",         Exact,   Always,      "(abs (abs ?x))",   "(abs ?x)"),
    ("sign-sign",       Exact,   Always,      "(sign (sign ?x))", "(sign ?x)"),
    ("abs-nonnegative", Algebra, Nonnegative, "(abs ?x)",         "?x"),

    // Divisions.
    ("reuse-reciprocal", Algebra, Always, "(/ (/ 1 ?x) ?x)", "(square (/ 1 ?x))"),

    // Exponentials and logarithms.
    ("log-exp",     Algebra, Always, "(log (exp ?x))",        "?x"),
    ("exp-log",     Algebra, Always, "(exp (log ?x))",        "?x"),
    ("log1p-expm1", Algebra, Always, "(log1p (expm1 ?x))",    "?x"),
    ("expm1-log1p", Algebra, Always, "(expm1 (log1p ?x))",    "?x"),
    ("exp-times-log", Reading, Always, "(exp (* ?y (log ?x)))", "(pow ?x ?y)"),
    ("log-sqrt",    Reading, Always, "(log (sqrt ?x))",       "(/ (log ?x) 2)"),
    ("log-inverse", Reading, Always, "(log (/ 1 ?x))",        "(neg (log ?x))"),

    // Trigonometric functions of their inverses.
    ("sin-asin", Algebra, Always, "(sin (asin ?x))", "?x"),
    ("cos-acos", Algebra, Always, "(cos (acos ?x))", "?x"),
    ("tan-atan", Algebra, Always, "(tan (atan ?x))", "?x"),
    ("cos-asin", Reading, Always, "(cos (asin ?x))", "(sqrt (- 1 (square ?x)))"),
    ("sin-acos", Reading, Always, "(sin (acos ?x))", "(sqrt (- 1 (square ?x)))"),
    ("cos-atan", Reading, Always, "(cos (atan ?x))", "(/ 1 (sqrt (+ (square ?x) 1)))"),
    ("sin-atan", Reading, Always, "(sin (atan ?x))", "(/ ?x (sqrt (+ (square ?x) 1)))"),
];

struct Rule {
    name: &'static str,
    tier: Tier,
    guard: Guard,
    /// Its numbers are variables, so that they match in any dtype and under any broadcast.
    left: Pattern<Term>,
    numbers: Vec<(Var, f64)>,
    right: PatternAst<Term>,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| TABLE.iter().map(Rule::parse).collect());

pub(super) fn pattern(text: &str) -> PatternAst<Term> {
    text.parse().expect("the rules are well formed")
}

impl Rule {
    fn parse(&(name, tier, guard, left, right): &(&'static str, Tier, Guard, &str, &str)) -> Self {
        let mut numbers = Vec::new();
        let mut left = pattern(left);
        for node in left.iter_mut() {
            if let ENodeOrVar::ENode(term) = node
                && let Some(number) = term.head.as_number()
            {
                let variable = Var::from_u32(numbers.len() as u32);
                numbers.push((variable, number.to()));
                *node = ENodeOrVar::Var(variable);
            }
        }
        Self { name, tier, guard, left: Pattern::new(left), numbers, right: pattern(right) }
    }

    /// Whether all the ops of the left side occur, which is much quicker to ask than to search.
    fn may_match(&self, egraph: &EGraph) -> bool {
        self.left.ast.iter().all(|node| match node {
            ENodeOrVar::ENode(term) => egraph.classes_for_op(&term.head).is_some_and(|classes| classes.len() > 0),
            ENodeOrVar::Var(_) => true,
        })
    }

    /// Whether a match has an op that equals its own operand, as `where(c, w, 0)` does if `w` is masked already. Such a match
    /// says nothing new, and what it makes would match again.
    fn goes_round(&self, egraph: &EGraph, classes: &[Id]) -> bool {
        let class = |node: usize| egraph.find(classes[node]);
        let is_its_operand = |(node, op): (usize, &ENodeOrVar<Term>)| op.any(|arg| class(arg.into()) == class(node));
        self.left.ast.iter().enumerate().any(is_its_operand)
    }

    /// The dtype of the rule's numbers, if the rule applies to this match.
    fn check(&self, egraph: &EGraph, subst: &Subst) -> Option<DType> {
        let is_number =
            |&(variable, value): &(Var, f64)| egraph[subst[variable]].data.number.is_some_and(|n| n.is(value));
        let Some(&x) = subst.get("?x".parse().ok()?) else { return Some(DType::Bool) };
        let dtype = egraph.ty(x).dtype;
        let holds = self.guard == Always || egraph[x].data.is_nonnegative;
        (holds && dtype.is_float() && self.numbers.iter().all(is_number)).then_some(dtype)
    }
}

/// The class of each node of a pattern, the whole last.
fn instantiate(egraph: &mut EGraph, pattern: &PatternAst<Term>, subst: &Subst, dtype: DType) -> Vec<Id> {
    let mut ids: Vec<Id> = Vec::with_capacity(pattern.len());
    for node in pattern.iter() {
        ids.push(match node {
            ENodeOrVar::Var(variable) => subst[*variable],
            ENodeOrVar::ENode(term) => match term.head.as_number() {
                Some(number) => egraph.number(number.cast(dtype)),
                None => egraph.term(term.head, &term.args.iter().map(|&arg| ids[usize::from(arg)]).collect::<Vec<_>>()),
            },
        });
    }
    ids
}

/// Applies every allowed rule once, wherever it matches. Returns whether the e-graph learned anything.
pub(super) fn apply_all(egraph: &mut EGraph, goal: Goal, log: &mut Log) -> bool {
    let mut matches = Vec::new();
    for rule in RULES.iter().filter(|rule| rule.tier.is_allowed(goal) && rule.may_match(egraph)) {
        for subst in rule.left.search_with_limit(egraph, MAX_MATCHES).into_iter().flat_map(|found| found.substs) {
            matches.extend(rule.check(egraph, &subst).map(|dtype| (rule, subst, dtype)));
        }
    }
    let mut forms = tensor_rules::apply_all(egraph, goal);
    for (rule, subst, dtype) in matches {
        let from = instantiate(egraph, &rule.left.ast, &subst, dtype);
        if !rule.goes_round(egraph, &from) {
            let to = instantiate(egraph, &rule.right, &subst, dtype);
            forms.push((from[from.len() - 1], to[to.len() - 1], rule.name));
        }
    }
    forms.retain(|&(from, to, name)| equate(egraph, from, to, name));
    forms.iter().for_each(|&(_, _, name)| log.fire(name));
    egraph.rebuild();
    !forms.is_empty()
}
