//! Copies the engine's syntax tree, with a call of one of our filters in place of each operator, since the engine has
//! no hook for those. On the way it finds names that do not exist, which the engine would look up only for an event.

use minijinja::Value;
use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CallType, CompareOpKind, Expr, Spanned, Stmt, UnaryOpKind};

use super::engine::ENGINE;
use super::number::{self, Number};
use super::text::format_time;
use crate::text::excerpt;

/// Those of `loop`. No other value has any.
const METHODS: [&str; 2] = ["cycle", "changed"];
const NAMED_FIELDS: usize = 8;
const NAME_HINT: &str = "use one of Jinja's filters or tests, as in `data.name | upper` or `data.note is defined`";
const TIME_HINT: &str = "write it as `timestamp | strftime('%d.%m.%Y %H:%M', 'Europe/Berlin')`";

/// Why a template is refused.
pub(super) struct Flaw {
    /// What it has, such as "the unknown filter `flaot`".
    pub(super) what: String,
    pub(super) hint: &'static str,
    /// From 0.
    pub(super) line: usize,
}

/// The variables and fields that a template reads, such as `data.total`, each after its line from 1.
pub(super) type Fields = Vec<(u16, String)>;

pub(super) fn rewrite<'a>(source: &'a str, template: &Stmt<'a>, fields: &mut Fields) -> Result<Stmt<'a>, Flaw> {
    let mut rewriter = Rewriter { source, fields, flaw: None };
    let template = rewriter.statement(template);
    rewriter.flaw.map_or(Ok(template), Err)
}

/// For a reason for quarantine.
pub(super) fn named<'f>(fields: impl IntoIterator<Item = &'f (u16, String)>) -> String {
    let names: Vec<_> = fields.into_iter().take(NAMED_FIELDS).map(|(_, name)| name.as_str()).collect();
    excerpt(names.join(", ").as_bytes())
}

/// A node of this kind, at the place of `$old`.
macro_rules! node {
    ($enum:ident::$kind:ident, $old:expr, $($fields:tt)*) => {
        $enum::$kind(Spanned::new(ast::$kind { $($fields)* }, $old.span()))
    };
}

struct Rewriter<'a, 'f> {
    source: &'a str,
    fields: &'f mut Fields,
    flaw: Option<Flaw>,
}

impl<'a> Rewriter<'a, '_> {
    fn body(&mut self, body: &[Stmt<'a>]) -> Vec<Stmt<'a>> {
        body.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Stmt<'a>) -> Stmt<'a> {
        match statement {
            Stmt::Template(s) => node!(Stmt::Template, s, children: self.body(&s.children)),
            Stmt::EmitExpr(s) => node!(Stmt::EmitExpr, s, expr: self.expr(&s.expr)),
            Stmt::EmitRaw(s) => node!(Stmt::EmitRaw, s, raw: s.raw),
            Stmt::ForLoop(s) => node!(Stmt::ForLoop, s,
                target: self.expr(&s.target), iter: self.expr(&s.iter), filter_expr: self.optional(&s.filter_expr),
                recursive: s.recursive, body: self.body(&s.body), else_body: self.body(&s.else_body)),
            Stmt::IfCond(s) => node!(Stmt::IfCond, s,
                expr: self.expr(&s.expr), true_body: self.body(&s.true_body), false_body: self.body(&s.false_body)),
            Stmt::WithBlock(s) => node!(Stmt::WithBlock, s,
                assignments: s.assignments.iter().map(|(name, value)| (self.expr(name), self.expr(value))).collect(),
                body: self.body(&s.body)),
            Stmt::Set(s) => node!(Stmt::Set, s, target: self.expr(&s.target), expr: self.expr(&s.expr)),
            Stmt::SetBlock(s) => node!(Stmt::SetBlock, s,
                target: self.expr(&s.target), filter: self.optional(&s.filter), body: self.body(&s.body)),
            Stmt::AutoEscape(s) => node!(Stmt::AutoEscape, s, enabled: self.expr(&s.enabled), body: self.body(&s.body)),
            Stmt::FilterBlock(s) => node!(Stmt::FilterBlock, s,
                filter: self.expr(&s.filter), filter_span: s.filter_span, body: self.body(&s.body)),
            Stmt::Do(s) => node!(Stmt::Do, s, call: self.call(&s.call)),
            #[allow(unreachable_patterns, reason = "an application that uses the engine too may turn on more of it")]
            _ => {
                self.refuse(Span::default(), "a macro, an include or a `break`".to_owned(), "write it without");
                Stmt::EmitRaw(Spanned::new(ast::EmitRaw { raw: "" }, Span::default()))
            }
        }
    }

    fn optional(&mut self, expr: &Option<Expr<'a>>) -> Option<Expr<'a>> {
        expr.as_ref().map(|expr| self.expr(expr))
    }

    fn all(&mut self, exprs: &[Expr<'a>]) -> Vec<Expr<'a>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// For a count or a key, where `2.0` has to do what `2` does.
    fn whole(&mut self, expr: &Expr<'a>) -> Expr<'a> {
        match expr {
            Expr::Const(e) => constant(number::whole(&self.literal(e)), e.span()),
            _ => filter("_whole", self.expr(expr), []),
        }
    }

    fn expr(&mut self, expr: &Expr<'a>) -> Expr<'a> {
        let first_field = self.fields.len();
        let copy = match expr {
            Expr::Var(e) => node!(Expr::Var, e, id: e.id),
            Expr::Const(e) => constant(self.literal(e), e.span()),
            Expr::GetAttr(e) => node!(Expr::GetAttr, e, expr: self.expr(&e.expr), name: e.name),
            Expr::GetItem(e) => self.operator("[]", &e.expr, &e.subscript_expr),
            Expr::Slice(e) => {
                let [start, stop, step] = [&e.start, &e.stop, &e.step].map(|it| it.as_ref().map(|it| self.whole(it)));
                node!(Expr::Slice, e, expr: filter("_sliced", self.expr(&e.expr), []), start, stop, step)
            }
            Expr::List(e) => node!(Expr::List, e, items: self.all(&e.items)),
            Expr::Tuple(e) => node!(Expr::Tuple, e, items: self.all(&e.items)),
            Expr::Map(e) => node!(Expr::Map, e,
                keys: e.keys.iter().map(|key| self.whole(key)).collect(), values: self.all(&e.values)),
            Expr::IfExpr(e) => node!(Expr::IfExpr, e, test_expr: self.expr(&e.test_expr),
                true_expr: self.expr(&e.true_expr), false_expr: self.optional(&e.false_expr)),
            Expr::Call(e) => Expr::Call(self.call(e)),
            Expr::Filter(e) => self.filter(e),
            Expr::Test(e) => {
                self.check_name("test", e.name, e.span());
                node!(Expr::Test, e, name: e.name, expr: self.expr(&e.expr), args: self.args(&e.args, Self::expr))
            }
            Expr::UnaryOp(e) => match e.op {
                UnaryOpKind::Not => node!(Expr::UnaryOp, e, op: UnaryOpKind::Not, expr: self.expr(&e.expr)),
                UnaryOpKind::Neg => self.operator("-", &constant(0.into(), e.span()), &e.expr),
            },
            Expr::BinOp(e) => self.binary(e),
            Expr::Compare(e) => self.chain(e),
        };
        if let Some(path) = path(expr) {
            self.fields.truncate(first_field);
            self.fields.push((expr.span().start_line, path));
        }
        copy
    }

    /// The engine has read a fraction as a float, so its digits come from the source.
    fn literal(&self, literal: &Spanned<ast::Const>) -> Value {
        let (value, span) = (&literal.value, literal.span());
        if !value.is_number() || value.is_integer() && i128::try_from(value.clone()).is_ok() {
            return value.clone();
        }
        let written = &self.source[span.start_offset as usize..span.end_offset as usize];
        if !written.contains(['e', 'E']) && written.parse::<serde_json::Number>().is_ok() {
            return Value::from_object(Number::Written(written.into()));
        }
        let exact = number::parse(&if value.is_integer() { value.to_string() } else { written.replace('_', "") });
        exact.and_then(|exact| number::result(exact, !value.is_integer())).unwrap_or_else(Value::from)
    }

    fn binary(&mut self, e: &Spanned<ast::BinOp<'a>>) -> Expr<'a> {
        let name = match e.op {
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                return node!(Expr::BinOp, e, op: e.op, left: self.expr(&e.left), right: self.expr(&e.right));
            }
            // Padding, as in `'0' * 3`. Any other text with a digit is taken for an amount.
            BinOpKind::Mul if text_of(&e.left) == Some("0") => "repeat",
            BinOpKind::Add => "+",
            BinOpKind::Sub => "-",
            BinOpKind::Mul => "*",
            BinOpKind::Div => "/",
            BinOpKind::FloorDiv => "//",
            BinOpKind::Rem => "%",
            BinOpKind::Pow => "**",
            BinOpKind::Concat => "~",
            BinOpKind::Eq => "==",
            BinOpKind::Ne => "!=",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::In => "in",
        };
        self.operator(name, &e.left, &e.right)
    }

    fn operator(&mut self, name: &'static str, left: &Expr<'a>, right: &Expr<'a>) -> Expr<'a> {
        let first_field = self.fields.len();
        filter(name, self.expr(left), [self.expr(right), self.fields_from(first_field, left.span())])
    }

    /// `a < b <= c` becomes `a | _chain(['<', b, '<=', c], fields)`.
    fn chain(&mut self, e: &Spanned<ast::Compare<'a>>) -> Expr<'a> {
        let first_field = self.fields.len();
        let first = self.expr(&e.expr);
        let links = e.ops.iter().flat_map(|link| {
            let name = match link.op {
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "notin",
            };
            [constant(name.into(), e.span()), self.expr(&link.expr)]
        });
        let links = node!(Expr::List, e, items: links.collect());
        filter("_chain", first, [links, self.fields_from(first_field, e.span())])
    }

    fn fields_from(&self, first: usize, span: Span) -> Expr<'a> {
        constant(named(&self.fields[first..]).into(), span)
    }

    fn filter(&mut self, e: &Spanned<ast::Filter<'a>>) -> Expr<'a> {
        self.check_name("filter", e.name, e.span());
        if e.name == "strftime" {
            self.check_time(&e.args, e.span());
        }
        // The engine keeps its bounded `indent` to itself, so that one cannot be wrapped as the others are.
        let expr = self.optional(&e.expr).map(|it| if e.name == "indent" { filter("_printed", it, []) } else { it });
        let takes_counts = ["batch", "indent", "round", "slice", "split"].contains(&e.name);
        let args = self.args(&e.args, if takes_counts { Self::whole } else { Self::expr });
        node!(Expr::Filter, e, name: e.name, expr, args)
    }

    fn call(&mut self, call: &Spanned<ast::Call<'a>>) -> Spanned<ast::Call<'a>> {
        let args = match call.identify_call() {
            CallType::Function("range") => self.args(&call.args, Self::whole),
            CallType::Method(_, name) if !METHODS.contains(&name) => {
                self.refuse(call.span(), unknown("method", name), NAME_HINT);
                Vec::new()
            }
            _ => self.args(&call.args, Self::expr),
        };
        Spanned::new(ast::Call { expr: self.expr(&call.expr), args }, call.span())
    }

    fn args(&mut self, args: &[CallArg<'a>], copy: fn(&mut Self, &Expr<'a>) -> Expr<'a>) -> Vec<CallArg<'a>> {
        let copies = args.iter().map(|arg| match arg {
            CallArg::Pos(e) => CallArg::Pos(copy(self, e)),
            CallArg::Kwarg(name, e) => CallArg::Kwarg(name, copy(self, e)),
            CallArg::PosSplat(e) => CallArg::PosSplat(copy(self, e)),
            CallArg::KwargSplat(e) => CallArg::KwargSplat(copy(self, e)),
        });
        copies.collect()
    }

    /// `kind` is also the name of the engine's test for whether one exists.
    fn check_name(&mut self, kind: &str, name: &str, span: Span) {
        if !ENGINE.empty_state().perform_test(kind, &[name.into()]).unwrap_or(false) {
            self.refuse(span, unknown(kind, name), NAME_HINT);
        }
    }

    fn check_time(&mut self, args: &[CallArg<'a>], span: Span) {
        let [CallArg::Pos(format), CallArg::Pos(zone)] = args else {
            return self.refuse(span, "a `strftime` without a format and a zone".to_owned(), TIME_HINT);
        };
        let is_bad =
            |format: &&str| format_time(jiff::Timestamp::UNIX_EPOCH, format, jiff::tz::TimeZone::UTC).is_none();
        if let Some(format) = text_of(format).filter(is_bad) {
            self.refuse(span, unknown("time format", format), TIME_HINT);
        }
        if let Some(zone) = text_of(zone).filter(|zone| crate::time::zone(zone).is_none()) {
            self.refuse(span, unknown("time zone", zone), TIME_HINT);
        }
    }

    fn refuse(&mut self, span: Span, what: String, hint: &'static str) {
        self.flaw.get_or_insert(Flaw { what, hint, line: span.start_line.saturating_sub(1).into() });
    }
}

fn unknown(kind: &str, name: &str) -> String {
    format!("the unknown {kind} `{}`", excerpt(name.as_bytes()))
}

fn constant(value: Value, span: Span) -> Expr<'static> {
    Expr::Const(Spanned::new(ast::Const { value }, span))
}

fn filter<'a, const N: usize>(name: &'static str, value: Expr<'a>, args: [Expr<'a>; N]) -> Expr<'a> {
    let span = value.span();
    Expr::Filter(Spanned::new(ast::Filter { name, expr: Some(value), args: args.map(CallArg::Pos).into() }, span))
}

fn text_of<'e>(expr: &'e Expr<'_>) -> Option<&'e str> {
    if let Expr::Const(e) = expr { e.value.as_str() } else { None }
}

/// Of a variable, or of a field that is reached by fixed names.
fn path(expr: &Expr<'_>) -> Option<String> {
    match expr {
        Expr::Var(e) => Some(e.id.to_owned()),
        Expr::GetAttr(e) => Some(format!("{}.{}", path(&e.expr)?, e.name)),
        Expr::GetItem(e) => Some(format!("{}.{}", path(&e.expr)?, e.subscript_expr.as_const()?)),
        _ => None,
    }
}
