//! Getting the hooks into programs, whatever their loader, namespace, privilege, filter or limits.

mod containers;
mod loaders;
mod namespaces;
mod privilege;
mod resource_limits;
mod seccomp;
