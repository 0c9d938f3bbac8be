// SPDX-License-Identifier: GPL-2.0

//! What must hold after every step, whenever nothing moves, and when the run is over.

use crate::connection::Connection;
use crate::scenario::Ending;
use crate::world::Peer;
use sluice_flow::budget::Class;
use sluice_flow::frame::End;

fn slots_taken(connection: &Connection<'_>) -> u32 {
    Class::ALL
        .map(|class| connection.pair.budget.taken(class))
        .iter()
        .sum()
}

pub fn after_step(this: &Connection<'_>, other: &Connection<'_>) {
    let is_counted = this.pair.adapter.slots_in_use() <= slots_taken(this);
    assert!(is_counted, "a slot came back before its completion");
    let is_backed = this.link.credits.available() <= other.pair.adapter.empty_buffers();
    assert!(
        is_backed || other.is_over,
        "a credit has no buffer behind it"
    );
    let fits = this.link.inbound.unread() <= this.inbox.size();
    assert!(fits, "more is unread than the ring holds");
}

/// Only a paused task can move things on from here, so nothing else may be left undone.
pub fn at_rest(peers: &mut [Peer<'_>; 2]) {
    for side in 0..2 {
        peers[side].connection.pair.gate.check_at_rest();
        let (this, other) = (&peers[side].connection, &peers[1 - side].connection);
        assert_eq!(slots_taken(this), 0, "slots are lost");
        assert_eq!(
            this.pair.adapter.slots_in_use(),
            0,
            "requests are unsignalled"
        );
        assert_eq!(this.is_over, other.is_over, "only one end is over");
        if !this.is_over {
            nothing_waits(&peers[side], other);
        }
    }
}

fn nothing_waits(peer: &Peer<'_>, other: &Connection<'_>) {
    let (link, buffers) = (&peer.connection.link, other.host.sizes.hello.buffers);
    let links = [link, &other.link];
    assert_eq!(
        other.pair.adapter.empty_buffers(),
        buffers,
        "buffers are lost"
    );
    let credits = link.credits.available() + other.link.credits.owed();
    assert_eq!(credits, buffers, "credits are lost: {links:#?}");
    assert!(link.credits.allow_data(), "deadlock on credit: {links:#?}");
    assert_eq!(
        link.outbound.sendable(),
        0,
        "bytes are left behind: {links:#?}"
    );
    assert_eq!(
        link.outbound.sent(),
        other.link.inbound.receipt().ack,
        "bytes are lost"
    );
    if link.outbound.unsent() > 0 || peer.writer.is_blocked() {
        let reader_is_behind = other.link.inbound.unread() > 0;
        assert!(reader_is_behind, "deadlock on the window: {links:#?}");
    }
}

pub fn at_the_end(peers: &[Peer<'_>; 2]) {
    let endings = peers.each_ref().map(|peer| peer.connection.host.ending);
    let may_lose_bytes = endings.contains(&Ending::CloseAtOnce) || endings.contains(&Ending::Abort);
    let nobody_closes = endings
        .iter()
        .all(|ending| matches!(ending, Ending::StayOpen | Ending::Shutdown));
    for side in 0..2 {
        let (sender, receiver) = (&peers[side], &peers[1 - side]);
        let connection = &receiver.connection;
        assert_eq!(connection.is_over, !nobody_closes, "{:#?}", connection.link);
        if connection.peer_finished {
            let arrived = receiver.reader.bytes_read + connection.link.inbound.unread() as usize;
            assert_eq!(
                arrived, sender.writer.bytes_written,
                "an orderly end came early"
            );
        }
        if !may_lose_bytes {
            assert!(sender.writer.is_done(), "the writer is stuck");
            assert!(receiver.reader.has_read_all(), "the stream is cut short");
        }
        if nobody_closes {
            let is_shut = endings[side] == Ending::Shutdown;
            let end = if is_shut { End::Finished } else { End::Open };
            assert_eq!(connection.link.inbound.end(), end);
        }
    }
}
