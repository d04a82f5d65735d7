import { z } from 'zod'

/** Stored `Inputs`. Apart from the rest, so that `decide` runs in a browser without zod. */
export const inputsSchema = z.record(
  z.string(),
  z.union([
    z.number(),
    z.boolean(),
    z.string(),
    z.object({
      near: z.number(),
      exact: z
        .string()
        .regex(/^-?\d+(\.\d+)?$/)
        .optional(),
    }),
  ]),
)

export const firstCallSchema = z.object({
  target: z.string(),
  skill: z.string().optional(),
  inputs: inputsSchema.optional(),
})
