//! A connection to another server, with deadlines and waits that can be cancelled.
//!
//! libpq applies `connect_timeout` only when it does the waiting itself, which a backend can't
//! allow. So the timeout is applied here, as libpq would: to each host and address in turn.

use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

use snowflake_id_core::time::Millis;

use crate::key::raw::wait;
use crate::pg::libpq::{Connection, Progress, Reply};

/// For connecting to one address, and for each statement, unless `connect_timeout` is set.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// The error is its cause, as a message can show it.
pub type Outcome<T> = Result<T, String>;

/// Keywords and values, as in a connection string.
type Options<'a> = &'a [(&'a str, &'a str)];

/// A host's name, address and port, any of which may be empty.
type Target = [String; 3];
const TARGET_KEYWORDS: [&str; 3] = ["host", "hostaddr", "port"];

pub struct Client {
    connection: Connection,
    timeout: Duration,
    /// No wait goes on beyond this, whatever the timeout.
    deadline: Option<Instant>,
}

impl Client {
    pub fn connect(conninfo: &str) -> Outcome<Self> {
        Self::open(conninfo, &[], None)
    }

    /// The `overrides` take the place of the same options in `conninfo`.
    pub fn connect_with(conninfo: &str, overrides: Options) -> Outcome<Self> {
        Self::open(conninfo, overrides, None)
    }

    /// A connection none of whose waits goes on beyond `deadline`.
    pub fn connect_by(conninfo: &str, deadline: Instant) -> Outcome<Self> {
        Self::open(conninfo, &[], Some(deadline))
    }

    fn open(conninfo: &str, overrides: Options, deadline: Option<Instant>) -> Outcome<Self> {
        let mut client = Self::start(conninfo, overrides, &[], deadline);
        let mut left = client.targets();
        loop {
            // Hosts share the time until the deadline, or a silent one would hide all after it.
            let patience = client.patience(left.len());
            let Some(silent) = client.handshake(patience)? else { return Ok(client) };
            left = without(left, &silent);
            if left.is_empty() {
                return Err(client.timed_out());
            }
            client = Self::start(conninfo, overrides, &left, deadline);
        }
    }

    /// Starts to connect to `targets`, or if there are none, to the hosts that `conninfo` names.
    fn start(
        conninfo: &str,
        overrides: Options,
        targets: &[Target],
        deadline: Option<Instant>,
    ) -> Self {
        // libpq passes over an empty value, so a lone target is given twice to make it a list.
        let targets = if let [one] = targets { &[one.clone(), one.clone()] } else { targets };
        let lists = [0, 1, 2].map(|i| targets.iter().map(|t| &*t[i]).collect::<Vec<_>>().join(","));
        let mut options = vec![("fallback_application_name", "snowflake_id"), ("dbname", conninfo)];
        options.extend(overrides);
        options.extend(TARGET_KEYWORDS.into_iter().zip(lists.iter().map(String::as_str)));
        let mut client =
            Self { connection: Connection::start(&options), timeout: TIMEOUT, deadline };
        if let Ok(seconds @ 1..) = client.setting("connect_timeout").trim().parse::<u64>() {
            client.timeout = Duration::from_secs(seconds.min(3600));
        }
        client
    }

    /// How long the next of so many waits may take.
    fn patience(&self, waits: usize) -> Duration {
        let Some(deadline) = self.deadline else { return self.timeout };
        self.timeout.min(deadline.saturating_duration_since(Instant::now()) / waits as u32)
    }

    fn setting(&self, keyword: &str) -> String {
        let mut settings = self.connection.settings().into_iter();
        settings.find(|setting| setting.keyword == keyword).map(|s| s.value).unwrap_or_default()
    }

    /// The hosts that libpq was given. One port stands for all of them.
    fn targets(&self) -> Vec<Target> {
        let lists = TARGET_KEYWORDS.map(|keyword| self.setting(keyword));
        let lists = lists.each_ref().map(|list| list.split(',').collect::<Vec<_>>());
        let item = |list: &Vec<&str>, i: usize| list.get(i).unwrap_or(&list[0]).to_string();
        let count = lists[0].len().max(lists[1].len());
        (0..count).map(|i| lists.each_ref().map(|list| item(list, i))).collect()
    }

    /// Connects, or else returns the target that did not answer in time.
    fn handshake(&mut self, patience: Duration) -> Outcome<Option<Target>> {
        let mut progress = self.connection.first_step();
        let (mut target, mut since) = (self.connection.target(), Instant::now());
        loop {
            let write = match progress {
                Progress::Done => return Ok(None),
                Progress::Failed => return Err(self.failure()),
                Progress::Read => false,
                Progress::Write => true,
            };
            if !self.wait(write, since + patience)? {
                return Ok(Some(target));
            }
            progress = self.connection.next_step();
            // libpq moves on by itself from a host that refuses.
            if self.connection.target() != target {
                (target, since) = (self.connection.target(), Instant::now());
            }
        }
    }

    /// Begins a transaction.
    pub fn begin(&mut self) -> Outcome<()> {
        // A stricter default isolation would hide the claims that this one waited for.
        self.query("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        // A backend that waits for a lock does not notice that its client has given up and gone.
        // Without a limit of its own, each attempt would leave another connection behind.
        let limit = self.patience(1) + Duration::from_secs(1);
        self.query(&format!("SET LOCAL lock_timeout = {}", limit.as_millis()), &[]).map(drop)
    }

    /// Runs a statement, and returns its first row, which must be of numbers, if it has one.
    pub fn numbers<const N: usize>(
        &mut self,
        sql: &str,
        parameters: &[String],
    ) -> Outcome<Option<[i64; N]>> {
        let row = self.query(sql, parameters)?;
        if row.is_empty() {
            return Ok(None);
        }
        let numbers: Option<Vec<i64>> = row.iter().map(|field| field.parse().ok()).collect();
        numbers.and_then(|n| n.try_into().ok()).map(Some).ok_or_else(|| "unexpected reply".into())
    }

    /// Runs a statement, and returns the fields of its first row, if it has one.
    pub fn query(&mut self, sql: &str, parameters: &[String]) -> Outcome<Vec<String>> {
        if self.patience(1).is_zero() {
            return Err(self.timed_out());
        }
        if !self.connection.send(sql, parameters) {
            return Err(self.failure());
        }
        let (mut outcome, until) = (Ok(Vec::new()), Instant::now() + self.patience(1));
        loop {
            match self.connection.receive() {
                Reply::Pending if self.wait(false, until)? => {}
                Reply::Pending => return Err(self.timed_out()),
                Reply::Row(fields) => outcome = Ok(fields),
                Reply::Error => outcome = Err(self.failure()),
                Reply::Broken => return Err(self.failure()),
                Reply::End => return outcome,
            }
        }
    }

    /// Whether the socket became ready in time.
    fn wait(&self, write: bool, until: Instant) -> Outcome<bool> {
        let socket = self.connection.socket().ok_or_else(|| self.failure())?;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            if wait::socket(socket, write, Millis(left.as_millis() as i64 + 1)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn timed_out(&self) -> String {
        match self.deadline {
            Some(_) => "no answer in the time that a check allows".into(),
            None => format!("no answer within {} s", self.timeout.as_secs()),
        }
    }

    /// libpq's message on one line, in ASCII, which suits every server encoding.
    fn failure(&self) -> String {
        let line = self.connection.error().split_whitespace().collect::<Vec<_>>().join(" ");
        line.replace(|c: char| !c.is_ascii(), "?")
    }
}

/// The targets that are left once `silent` has had its turn. A name may have other addresses.
fn without(targets: Vec<Target>, silent: &Target) -> Vec<Target> {
    // An empty part stands for a default, or for an address that libpq looked up.
    let is_silent =
        |target: &Target| target.iter().zip(silent).all(|(a, b)| a.is_empty() || a == b);
    let Some(index) = targets.iter().position(is_silent) else { return Vec::new() };
    let [host, address, port] = &targets[index];
    let mut others = Vec::new();
    if address.is_empty() && !silent[1].is_empty() {
        let found = (host.as_str(), 0).to_socket_addrs().into_iter().flatten();
        let found = found.map(|found| found.ip().to_string()).filter(|found| *found != silent[1]);
        others.extend(found.map(|found| [host.clone(), found, port.clone()]));
    }
    [&targets[..index], &others, &targets[index + 1..]].concat()
}
