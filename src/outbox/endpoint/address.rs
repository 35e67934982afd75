//! Which addresses an endpoint may connect to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{Ipv4Net, Ipv6Net};

/// IANA's special-purpose blocks that are not reachable from everywhere, with multicast and the reserved top.
const NOT_PUBLIC_V4: [Ipv4Net; 14] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 0], 24),
    v4([192, 168, 0, 0], 16),
    v4([198, 18, 0, 0], 15),
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    v4([224, 0, 0, 0], 3),
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Within the global block: Teredo and its neighbours, documentation, and 6to4.
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
/// EC2 serves its link-local services here over IPv6.
const EC2_LOCAL: Ipv6Net = v6(0xfd00, 0xec2, 32);

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Guard {
    pub(crate) public_only: bool,
    pub(crate) allow_link_local: bool,
}

impl Guard {
    /// The error says why the address is refused, and which setting would allow it.
    pub(crate) fn check(self, address: IpAddr) -> Result<(), String> {
        let target = unwrapped(address);
        if self.public_only && !is_public(target) {
            Err(format!("{address} is not a public address, and public_only is set"))
        } else if !self.allow_link_local && is_link_local(target) {
            Err(format!("{address} is link-local, which needs allow_link_local = true"))
        } else {
            Ok(())
        }
    }

    /// The allowed addresses among those of one name. A LAN host often has a link-local one beside its real one.
    pub(crate) fn filter(self, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
        let refusal = addresses.iter().find_map(|address| self.check(address.ip()).err());
        addresses.retain(|address| self.check(address.ip()).is_ok());
        match refusal {
            Some(refusal) if addresses.is_empty() => Err(refusal),
            _ => Ok(addresses),
        }
    }
}

/// The IPv4 address that an IPv6 one leads to, if it is only a wrapper.
fn unwrapped(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(wrapper) if NAT64.contains(&wrapper) => Ipv4Addr::from_bits(wrapper.to_bits() as u32).into(),
        other => other,
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|block| block.contains(&address)),
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !NOT_PUBLIC_V6.iter().any(|block| block.contains(&address))
        }
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || EC2_LOCAL.contains(&address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLIC_ONLY: Guard = Guard { public_only: true, allow_link_local: false };
    const LINK_LOCAL: [&str; 5] = ["169.254.7.7", "fe80::7", "::ffff:169.254.7.7", "64:ff9b::a9fe:707", "fd00:ec2::7"];
    const LAN: [&str; 8] =
        ["127.0.0.1", "::1", "10.1.2.3", "172.31.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.1"];

    fn allows(guard: Guard, address: &str) -> bool {
        guard.check(address.parse().unwrap()).is_ok()
    }

    #[test]
    fn the_lan_is_allowed_and_link_local_only_on_request() {
        let asked = Guard { allow_link_local: true, ..Guard::default() };
        assert!(LAN.iter().all(|address| allows(Guard::default(), address)));
        assert!(LINK_LOCAL.iter().all(|address| !allows(Guard::default(), address) && allows(asked, address)));
    }

    #[test]
    fn public_only_sees_through_every_spelling_of_a_private_address() {
        let odd = ["0.0.0.0", "::", "224.0.0.1", "255.255.255.255", "::10.0.0.1", "2002:a00:1::", "64:ff9b::a00:1"];
        for address in LAN.iter().chain(&LINK_LOCAL).chain(&odd) {
            assert!(!allows(PUBLIC_ONLY, address), "{address}");
        }
        for address in ["11.0.0.1", "172.32.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"] {
            assert!(allows(PUBLIC_ONLY, address), "{address}");
        }
    }

    #[test]
    fn a_name_keeps_only_its_allowed_addresses() {
        let [private, public] = ["10.0.0.1:443", "11.0.0.1:443"].map(|text| text.parse().unwrap());
        assert_eq!(PUBLIC_ONLY.filter(vec![private, public]), Ok(vec![public]));
        assert!(PUBLIC_ONLY.filter(vec![private]).unwrap_err().contains("10.0.0.1 is not a public address"));
    }
}
