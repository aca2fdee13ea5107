//! Fetches a package and checks it against its pin.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use rattler_conda_types::ChannelConfig;
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::pins::Pin;

const ATTEMPTS: u32 = 3;

pub struct Channel {
    agent: ureq::Agent,
    base_url: String,
}

impl Channel {
    #[expect(deprecated, reason = "the default provider takes minutes to build, and each package is pinned by hash")]
    pub fn conda_forge() -> Self {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        let channel = rattler_conda_types::Channel::from_name("conda-forge", &config);
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .build();
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .build()
            .new_agent();
        Self { agent, base_url: channel.base_url.url().to_string() }
    }

    pub fn download(&self, pin: &Pin, progress: &ProgressBar) -> Result<Vec<u8>> {
        let start = progress.position();
        let mut outcome = self.download_once(pin, progress);
        for _ in 1..ATTEMPTS {
            outcome = outcome.or_else(|_| {
                progress.set_position(start);
                self.download_once(pin, progress)
            });
        }
        outcome
    }

    fn download_once(&self, pin: &Pin, progress: &ProgressBar) -> Result<Vec<u8>> {
        let body = self.agent.get(format!("{}{}", self.base_url, pin.path)).call()?.into_body();
        let mut package = Vec::new();
        progress.wrap_read(body.into_reader().take(pin.bytes)).read_to_end(&mut package)?;
        let sha256 = hex::encode(Sha256::digest(&package));
        ensure!(sha256 == pin.sha256, "its SHA-256 is {sha256}, but {} is pinned", pin.sha256);
        Ok(package)
    }
}
