//! Runs spectax on many hosts, through Ansible.
