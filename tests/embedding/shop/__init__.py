"""The app that a host project has before it adds Unbroken. Tests copy it into a fresh `startproject`."""
