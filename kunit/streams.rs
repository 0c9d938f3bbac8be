// SPDX-License-Identifier: GPL-2.0

//! Bytes through the whole module, by kernel sockets.

use super::rig::{threads, wait_for, ADDRESS, PATIENCE_MS};
use crate::abstractions::net::client::KernelSocket;
use crate::abstractions::net::protocol::Protocol;
use crate::socket::StreamSocket;
use crate::transport::totals::{OPENED, TORN_DOWN};
use kernel::prelude::*;

fn byte_at(position: usize) -> u8 {
    (position ^ position >> 8 ^ position >> 16) as u8
}

fn send_and_check(size: usize) -> Result {
    let mut bytes = KVVec::zeroed(size, GFP_KERNEL)?;
    let mut received = KVVec::zeroed(size + 1, GFP_KERNEL)?;
    for (position, byte) in bytes.iter_mut().enumerate() {
        *byte = byte_at(position);
    }
    let socket = || KernelSocket::new(StreamSocket::NUMBER, PATIENCE_MS);
    let (threads, listener, client) = (threads()?, socket()?, socket()?);
    client.connect(listener.listen(ADDRESS)?)?;
    let server = listener.accept()?;
    // A short send shows as a short stream.
    threads.spawn(move || {
        let _ = client.send(&bytes);
    })?;
    let length = server.receive(&mut received)?;
    let is_intact =
        length == size && (0..size).all(|position| received[position] == byte_at(position));
    is_intact.then_some(()).ok_or(EBADMSG)
}

/// Sends `size` bytes over a new connection in one call, checks them, and waits for its teardown.
pub fn transfer(size: usize) -> Result {
    let outcome = send_and_check(size);
    wait_for(|| TORN_DOWN.read() == OPENED.read()).and(outcome)
}
