package container

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Env maps the names of environment variables to their values.
type Env map[string]string

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// Expand follows Kubernetes: $(NAME) becomes the value, $$ becomes $, and a reference to an unknown name stays as it is.
func (e Env) Expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, found := e[match[2:len(match)-1]]; found {
			return value
		}
		return match
	})
}

// List returns the NAME=VALUE pairs in order.
func (e Env) List() (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		pairs = append(pairs, name+"="+e[name])
	}
	return pairs
}

// Env returns the container's variables. The overrides win over its own, also in the values that refer to them.
func (c *Container) Env(ctx context.Context, overrides Env) (Env, error) {
	env := Env{}
	for _, from := range c.Spec.EnvFrom {
		data, err := c.readEnvFrom(ctx, from)
		if err != nil {
			return nil, fmt.Errorf("envFrom: %w", err)
		}
		for key, value := range data {
			env[from.Prefix+key] = string(value)
		}
	}
	maps.Copy(env, overrides)
	for _, variable := range c.Spec.Env {
		if _, overridden := overrides[variable.Name]; overridden {
			continue
		}
		if err := c.set(ctx, env, variable); err != nil {
			return nil, fmt.Errorf("the variable %s: %w", variable.Name, err)
		}
	}
	return env, nil
}

func (c *Container) readEnvFrom(ctx context.Context, from corev1.EnvFromSource) (map[string][]byte, error) {
	if from.SecretRef != nil {
		return c.read(ctx, secretSource(from.SecretRef.Name, from.SecretRef.Optional))
	}
	return c.read(ctx, configMapSource(from.ConfigMapRef.Name, from.ConfigMapRef.Optional))
}

func (c *Container) set(ctx context.Context, env Env, variable corev1.EnvVar) (err error) {
	setFromKey := func(from source, key string) error {
		data, err := c.readKeys(ctx, from, key)
		if value, found := data[key]; found {
			env[variable.Name] = string(value)
		}
		return err
	}
	switch from := variable.ValueFrom; {
	case from == nil:
		env[variable.Name] = env.Expand(variable.Value)
	case from.SecretKeyRef != nil:
		err = setFromKey(secretSource(from.SecretKeyRef.Name, from.SecretKeyRef.Optional), from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		err = setFromKey(configMapSource(from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional), from.ConfigMapKeyRef.Key)
	default:
		env[variable.Name], err = c.downward(from.FieldRef, from.ResourceFieldRef)
	}
	return err
}
