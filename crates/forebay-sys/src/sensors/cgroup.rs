//! Finds the directories whose limits apply to this process.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::files::KernelFile;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Version {
    V1,
    #[default]
    V2,
}

/// One controller's view of this process's cgroup.
#[derive(Clone, Debug, Default)]
pub(super) struct Cgroup {
    pub(super) version: Version,
    /// Its own directory, then each ancestor that can be seen. Empty if it has none.
    pub(super) levels: Vec<PathBuf>,
}

impl Cgroup {
    pub(super) fn find(root: &Path, controller: &str) -> io::Result<Self> {
        let memberships = KernelFile::read_if_present(root.join("proc/self/cgroup"))?;
        let mounts = KernelFile::read_if_present(root.join("proc/self/mountinfo"))?;
        let (Some(memberships), Some(mounts)) = (memberships, mounts) else {
            return Ok(Self::default());
        };
        let Some((version, path)) = membership(&memberships, controller)? else {
            return Ok(Self::default());
        };
        let mounts = Mount::all(&mounts, version, controller)?;
        let Some((mount, below)) = choose(&mounts, path) else { return Ok(Self::default()) };
        let top = root.join(mount.point.strip_prefix("/").unwrap_or(&mount.point));
        Ok(Self { version, levels: below.ancestors().map(|level| top.join(level)).collect() })
    }
}

/// Lines are `ID:CONTROLLERS:PATH`. On a hybrid host, version 2 has only what version 1 leaves.
fn membership<'a>(
    file: &'a KernelFile,
    controller: &str,
) -> io::Result<Option<(Version, &'a Path)>> {
    let mut unified = None;
    for line in file.text.lines() {
        let fields = line.split_once(':').and_then(|(_, rest)| rest.split_once(':'));
        let (controllers, path) = fields.ok_or_else(|| file.garbled())?;
        if lists(controllers, controller) {
            return Ok(Some((Version::V1, Path::new(path))));
        } else if controllers.is_empty() {
            unified = Some((Version::V2, Path::new(path)));
        }
    }
    Ok(unified)
}

/// The mount that shows the most ancestors of the cgroup, and the cgroup's path below it.
fn choose<'a>(mounts: &'a [Mount], cgroup: &'a Path) -> Option<(&'a Mount, &'a Path)> {
    // `..` marks a cgroup outside this process's cgroup namespace.
    let is_inside = |path: &Path| path.components().all(|part| part != Component::ParentDir);
    mounts
        .iter()
        .filter_map(|mount| Some((mount, cgroup.strip_prefix(&mount.root).ok()?)))
        .filter(|(_, below)| is_inside(below))
        .max_by_key(|(_, below)| below.components().count())
        // Some sandboxes mount the container's cgroup under a name that it does not go by.
        .or_else(|| {
            let mount = mounts.last().filter(|mount| is_inside(&mount.root) && is_inside(cgroup));
            Some((mount?, Path::new("")))
        })
}

struct Mount {
    /// The cgroup that appears at `point`. In a container it is often the container's own.
    root: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// Lines are `ID PARENT DEVICE ROOT POINT OPTIONS [TAGS] - TYPE SOURCE OPTIONS`.
    fn all(file: &KernelFile, version: Version, controller: &str) -> io::Result<Vec<Self>> {
        let mut mounts: Vec<Self> = Vec::new();
        for line in file.text.lines() {
            let (place, system) = line.split_once(" - ").ok_or_else(|| file.garbled())?;
            let mut system = system.split(' ');
            let is_wanted = match (version, system.next(), system.nth(1)) {
                (Version::V1, Some("cgroup"), Some(options)) => lists(options, controller),
                (Version::V2, Some("cgroup2"), _) => true,
                _ => false,
            };
            if is_wanted {
                let mut paths = place.split(' ').skip(3).map(unescape);
                let (root, point) = paths.next().zip(paths.next()).ok_or_else(|| file.garbled())?;
                mounts.retain(|covered| covered.point != point);
                mounts.push(Self { root, point });
            }
        }
        Ok(mounts)
    }
}

fn lists(names: &str, wanted: &str) -> bool {
    names.split(',').any(|name| name == wanted)
}

fn unescape(path: &str) -> PathBuf {
    let path = path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n");
    path.replace("\\134", "\\").into()
}
