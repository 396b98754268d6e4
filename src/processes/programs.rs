//! The user's programs, or services and their callers, as a world.

use std::io::{Read, Seek};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use itertools::Itertools;

use super::answer::{AnswerScope, Heard, Reader};
use super::{Host, Output, command_line};
use crate::data::Mark;
use crate::engine::{Actors, Start, Trial};
use crate::explore::Call;
use crate::problem::{Context, Problem, Result};
use crate::trace::{Checks, End, Observed, Trace};

const LONGEST_OUTPUT: u64 = 1 << 20;

pub struct Programs<'a> {
    pub host: Host<'a>,
    callers: Vec<Caller>,
    compares_output: bool,
}

struct Caller {
    words: Vec<String>,
    reader: Rc<Reader>,
    /// In a race. A program that runs alone writes to the trial's output.
    output: Option<Output>,
}

impl<'a> Programs<'a> {
    pub fn new(
        host: Host<'a>,
        actors: &[Vec<String>],
        answer_scope: AnswerScope,
        compares_output: bool,
    ) -> Result<Self> {
        let caller = |(number, words): (usize, &Vec<String>)| {
            let output = (actors.len() > 1).then(|| host.site.output(&format!("actor-{number}"))).transpose()?;
            Ok(Caller {
                words: words.clone(),
                reader: Reader::new(answer_scope, &host.site.options.ignored_answers).into(),
                output,
            })
        };
        Ok(Self { callers: (1..).zip(actors).map(caller).collect::<Result<_>>()?, host, compares_output })
    }

    /// What an actor is known by in a finding: the routes that it calls, or else its command line.
    pub fn routes(&self, actor: usize, alone: &Trace) -> String {
        let requests = alone.first_end().answer().into_iter().flat_map(|answer| &answer.requests);
        match requests.map(|request| &request.route).sorted().dedup().join(", ") {
            none if none.is_empty() => command_line(&self.callers[actor].words),
            routes => routes,
        }
    }

    /// For Not tried.
    pub fn left_out(&self) -> Vec<String> {
        let could_compare = !self.compares_output
            && !self.host.stage.is_served()
            && self.callers[0].reader.answer_scope == AnswerScope::Everything;
        let printed = could_compare.then(|| "what the program prints (--compare-output)".to_owned());
        [self.host.left_out(), self.host.site.network().left_out(), Vec::from_iter(printed)].concat()
    }

    fn output(&self, actor: usize) -> &Output {
        self.callers[actor].output.as_ref().unwrap_or(&self.host.output)
    }
}

impl Actors for Programs<'_> {
    async fn reset(&mut self, trial: &Trial<'_>, start: Start) -> Result<()> {
        let name = trial.name;
        let is_alone = self.callers.len() == 1;
        let host = &mut self.host;
        if is_alone {
            host.output = host.site.output(name)?;
        }
        let outputs = host.seats.iter().flat_map(|seat| &seat.served).map(|served| &served.output);
        for output in outputs.chain(self.callers.iter().flat_map(|caller| &caller.output)) {
            output.note(name);
        }
        if is_alone && !host.stage.is_served() { host.set_up_again().await } else { host.reset(start).await }
    }

    fn mark(&mut self) -> &mut Mark {
        self.host.mark()
    }

    fn call(&mut self, actor: usize) -> Result<Call> {
        const DOING: &str = "cannot keep a program's output";
        let seat = &self.host.seats[actor];
        let caller = &self.callers[actor];
        let reader = caller.reader.clone();
        let running = seat.running.clone();
        let ports = seat.ports();
        let wire = self.host.stage.wire.clone();
        let entrance = seat.callers_entrance().clone();
        let variables = seat.served.as_ref().map_or(seat.hook.clone(), |served| served.address().into());
        let exchanges = seat.served.as_ref().map(|served| served.exchanges.clone());
        let with_port = |word: &String| {
            if exchanges.is_some() { word.replace("{port}", &ports[1].to_string()) } else { word.clone() }
        };
        let words = caller.words.iter().map(with_port).collect_vec();
        let inlet = self.output(actor).inlet.try_clone().or_trouble(DOING)?;
        let printed = self
            .compares_output
            .then(|| tempfile::tempfile_in(self.host.site.folder()))
            .transpose()
            .or_trouble(DOING)?;
        let call = async move {
            if let Some(exchanges) = &exchanges {
                exchanges.forget();
            }
            let process = Rc::new(entrance.start(&words, &variables, printed.as_ref().unwrap_or(&inlet), &inlet)?);
            running.borrow_mut().program = Some(process.clone());
            let exit = process.wait(Duration::MAX).await;
            let exchanges = futures_util::future::OptionFuture::from(exchanges.as_ref().map(|it| it.take()))
                .await
                .unwrap_or_default();
            let printed = printed.map(read).transpose()?;
            Ok(reader.read(Heard { exit, printed, exchanges: &exchanges, steps: &wire.steps(), ports }))
        };
        Ok(call.boxed_local())
    }

    async fn recover(&mut self, actor: usize, end: &End) -> Result<bool> {
        let seat = &self.host.seats[actor];
        let site = &self.host.site;
        if !seat.entrance.has_had_a_client() {
            return Err(site.options.never_connected(&self.hint(actor)));
        }
        let has_died = seat.recover(site, end).await?;
        if end.answer().is_none() || self.callers.len() == 1 && seat.served.is_none() {
            site.end_transactions().await?;
        }
        Ok(has_died)
    }

    async fn observe(&mut self) -> Result<Observed> {
        self.host.observe().await
    }

    async fn verify(&mut self, trace: &Trace) -> Result<Checks> {
        if trace.ends.len() > 1 && trace.has_hung() { Ok(Checks::default()) } else { self.host.verify().await }
    }

    fn hint(&self, actor: usize) -> String {
        let Some(served) = &self.host.seats[actor].served else { return self.output(actor).hint() };
        let ready = self
            .host
            .site
            .options
            .ready
            .is_none()
            .then_some("if the service was not ready yet, say when it is with --ready; ");
        format!("{}{}; {}", ready.unwrap_or_default(), self.output(actor).hint_of("the caller's"), served.hint())
    }
}

fn read(mut file: std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.take(LONGEST_OUTPUT + 1).read_to_end(&mut bytes))
        .or_trouble("cannot read a program's output")?;
    if bytes.len() as u64 > LONGEST_OUTPUT {
        return Err(Problem::inconclusive("the program printed more than the 1 MiB that --compare-output takes"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
