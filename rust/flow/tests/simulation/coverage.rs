// SPDX-License-Identifier: GPL-2.0

//! Counts the cases that the seeds are meant to reach, so that passing cannot mean missing them.

use std::collections::BTreeMap;

macro_rules! cases {
    ($($case:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Case { $($case,)* }
        const ALL: &[Case] = &[$(Case::$case,)*];
    };
}

cases! {
    Chain,
    ChainOfManyWrites,
    FramesShareDoorbell,
    ThousandCreditsOnSevenSlots,
    BothReceiveQueuesSmallest,
    SequenceWrapped,
    SequenceWrappedInChain,

    DataRefused,
    DataPartlyAccepted,
    WritesLostTheirSend,
    LinkFrameRefused,
    RegistrationRefused,
    MarkerPosted,
    MarkerRefused,
    ReceiveRefused,
    AckBeforeCompletion,

    GateFull,
    GateEmpty,
    GateRetry,
    GateHeldPost,
    GateAgedOpen,

    StalledOnSlots,
    StalledOnCredit,
    StalledOnWindow,
    Packed,
    WriterSleptForSlots,
    WriterInterrupted,
    BothSaturated,

    InboxGrew,
    InboxGrewWithoutLanding,
    LandingReplaced,
    InboxFailedToGrow,
    OutboxGrew,
    OutboxFailedToGrow,

    ShutdownArrived,
    CloseArrived,
    ResetArrived,
}

#[derive(Debug, Default, PartialEq)]
pub struct Coverage(BTreeMap<Case, u64>);

impl Coverage {
    pub fn note(&mut self, case: Case) {
        *self.0.entry(case).or_default() += 1;
    }

    /// Counts each case once, however often the seed reached it.
    pub fn add_seed(&mut self, seed: &Self) {
        seed.0.keys().for_each(|case| self.note(*case));
    }

    pub fn rarer_than(&self, least: u64) -> Vec<Case> {
        let is_rare = |case: &Case| self.0.get(case).is_none_or(|count| *count < least);
        ALL.iter().copied().filter(is_rare).collect()
    }
}
