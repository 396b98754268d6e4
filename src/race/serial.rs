//! Runs the actors one after another, to learn the right results.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::judge::{self, Serial};
use super::schedule::{self, Order, Then};
use super::{Rules, Subject};
use crate::data::{Expected, Snapshot};
use crate::problem::{Problem, Result};
use crate::text::listed;

#[derive(Default)]
pub struct Serials {
    pub all: Vec<Serial>,
    /// The actors that sent a command.
    active: BTreeSet<usize>,
    has_success_that_wrote: bool,
    /// How some actor ended.
    an_ending: String,
}

/// "ann, then bob"
pub fn named(order: &[usize], names: &[String]) -> String {
    order.iter().map(|&actor| &names[actor]).join(", then ")
}

impl Serials {
    pub async fn learn<'a>(subject: &mut impl Subject<'a>, rules: &Rules, progress: impl Fn(f64)) -> Result<Self> {
        let (mut serials, count) = (Self::default(), rules.names.len());
        let sizes = if rules.compares_results { 1..=count } else { count..=count };
        let orders = sizes.flat_map(|size| (0..count).permutations(size)).collect_vec();
        for (index, order) in orders.iter().cloned().enumerate() {
            progress(index as f64 / orders.len() as f64);
            let expected = Expected::new(&serials.run(subject, rules, &order, index == 0).await?);
            serials.all.push(Serial { order, expected });
            if rules.compares_results {
                serials.repeat(subject, rules, index, false).await?;
            }
        }
        serials.all.push(Serial { order: Vec::new(), expected: Expected::new(&Snapshot::default()) });
        let silent =
            (0..count).filter(|actor| !serials.active.contains(actor)).map(|actor| &rules.names[actor]).collect_vec();
        let lack = match serials.has_success_that_wrote {
            false => format!("no actor both succeeds and writes ({})", serials.an_ending),
            true if serials.active.len() < 2 => format!("{} sent no command that lab can hold", listed(&silent)),
            true => return Ok(serials),
        };
        Err(Problem::inconclusive(format!("run one after another, {lack}, so there is nothing to race")))
    }

    /// A time in whole seconds can have been equal twice by chance.
    pub async fn repeat_all<'a>(
        &mut self,
        subject: &mut impl Subject<'a>,
        rules: &Rules,
        orders: impl Fn(&[usize]) -> bool,
    ) -> Result<()> {
        for index in self.all.iter().positions(|it| !it.order.is_empty() && orders(&it.order)).collect_vec() {
            self.repeat(subject, rules, index, true).await?;
        }
        Ok(())
    }

    /// What varies is learnt only from repeats of one order. Across orders, the contested field varies too.
    async fn repeat<'a>(
        &mut self,
        subject: &mut impl Subject<'a>,
        rules: &Rules,
        index: usize,
        patiently: bool,
    ) -> Result<()> {
        let order = self.all[index].order.clone();
        let again = self.run(subject, rules, &order, patiently).await?;
        self.all[index].expected.learn(&again).map_err(|how| {
            let how = how.replace(&format!("{}.", rules.database), "");
            Problem::inconclusive(format!("two runs of {} differ: {how}", named(&order, &rules.names)))
                .help(rules.help_if_erratic)
        })
    }

    async fn run<'a>(
        &mut self,
        subject: &mut impl Subject<'a>,
        rules: &Rules,
        order: &[usize],
        patiently: bool,
    ) -> Result<Snapshot> {
        subject.reset().await?;
        let (mut endings, mut wrote) = (std::collections::HashMap::new(), false);
        for &actor in order {
            let alone = Order { first: &[], then: Then::ByNumber, timeout: rules.timeout };
            let played = schedule::play(&mut [subject.start(actor)?], alone).await?;
            let ending = played.endings().and_then(|mut endings| endings.pop()).ok_or_else(|| {
                let who = judge::who_waits(&played, &rules.names[actor..=actor]);
                Problem::inconclusive(format!("even with no other actor running, {who}, past --timeout"))
            })?;
            self.active.extend(played.steps.first().map(|_| actor));
            wrote |=
                !ending.has_failed && played.steps.iter().flat_map(|step| &step.reply).any(|reply| reply.has_written);
            self.an_ending = format!("{} {}", rules.names[actor], ending.text);
            endings.insert(actor, ending);
        }
        let data = subject.observe(patiently).await?;
        self.has_success_that_wrote |= wrote;
        Ok(judge::with_results(&data, &rules.names, order, |actor| &endings[&actor]))
    }
}
