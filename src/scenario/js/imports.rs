//! Lets QuickJS import the scenario's files, and nothing else.

use std::rc::Rc;

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Exception, Module};

use super::State;
use crate::problem::Problem;

pub struct Imports(pub(super) Rc<State>);

impl Imports {
    fn fail(&self, ctx: &Ctx, problem: Problem) -> rquickjs::Error {
        self.0.halt.borrow_mut().get_or_insert(problem);
        Exception::throw_internal(ctx, "stopped")
    }
}

impl Resolver for Imports {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        self.0.sources.import(base, name).map_err(|problem| self.fail(ctx, problem))
    }
}

impl Loader for Imports {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js>> {
        let source = self.0.sources.read(name).map_err(|problem| self.fail(ctx, problem))?;
        Module::declare(ctx.clone(), name, super::promises::with_promises(&source))
    }
}
